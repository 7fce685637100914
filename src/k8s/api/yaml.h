#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace berth::api {

class DocumentTree;

// One document of a YAML or JSON file. Read `json` with a JsonParser, and give a FieldError's path to LineOf.
struct Document {
  std::string json;
  std::shared_ptr<const DocumentTree> tree;

  // The line in the file, from 1, of a path such as "items[2].spec.minMember", or of as much of it as exists.
  [[nodiscard]] int LineOf(std::string_view path) const;
};

struct Documents {
  // Without the empty and null ones.
  std::vector<Document> documents;
  // Each "file:line: text", such as for a key that is given twice.
  std::vector<std::string> warnings;
};

// Reads YAML documents or a run of JSON values as kubectl does: UTF-8, or UTF-16 with a byte order mark; YAML 1.1
// scalars; anchors and merges. Size, depth and the expansion of aliases are bounded. An error is "file:line: cause".
Result<Documents> ParseDocuments(std::string_view text, std::string_view file);

// The same for the file at `path`, or for standard input if that is "-".
Result<Documents> ReadDocuments(const std::string& path);

// What messages call the file at `path`.
inline std::string DisplayName(const std::string& path) { return path == "-" ? "<stdin>" : path; }

}  // namespace berth::api
