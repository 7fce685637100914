#include "k8s/api/yaml.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/input.h"
#include "base/text.h"
#include "base/utf8.h"
#include "k8s/api/document_tree.h"

namespace berth::api {
namespace {

constexpr size_t kMaxFileBytes = size_t{256} << 20;

// The text between two lines of "---".
struct Section {
  std::string_view text;
  int first_line = 1;
};

std::vector<Section> SplitSections(std::string_view text, ValueStore& store) {
  std::vector<Section> sections;
  size_t start = 0;
  int first_line = 1;
  int number = 1;
  for (size_t at = 0; at < text.size(); ++number) {
    const size_t end = std::min(text.find('\n', at), text.size() - 1) + 1;
    const std::string_view line = text.substr(at, end - at);
    if (line.starts_with("---")) {
      const size_t more = line.find_first_not_of(" \t\r\n", 3);
      if (more != std::string_view::npos && line[more] != '#') {
        throw SyntaxError(number, "only a comment may follow --- on its line");
      }
      store.CountDocument(number);
      sections.push_back({.text = text.substr(start, at - start), .first_line = first_line});
      start = end;
      first_line = number + 1;
    }
    at = end;
  }
  sections.push_back({.text = text.substr(start), .first_line = first_line});
  return sections;
}

std::vector<ValueStore::ValueId> ReadSection(const Section& section, ValueStore& store) {
  const size_t first = section.text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  if (section.text[first] != '{') return ReadYamlValues(section.text, section.first_line, store);
  const size_t duplicates = store.duplicates().size();
  try {
    return ReadJsonValues(section.text, section.first_line, store);
  } catch (const LimitError&) {
    throw;
  } catch (const SyntaxError& as_json) {
    store.ForgetDuplicatesFrom(duplicates);
    try {
      return ReadYamlValues(section.text, section.first_line, store);
    } catch (const LimitError&) {
      throw;
    } catch (const SyntaxError& as_yaml) {
      // Keys in double quotes say that JSON was meant.
      const size_t key = section.text.find_first_not_of(" \t\r\n", first + 1);
      throw key == std::string_view::npos || section.text[key] == '"' ? as_json : as_yaml;
    }
  }
}

// What text picks up when it is copied from a page. A parser stumbles over it a line or two later.
std::string PastedNear(std::string_view text, int error_line) {
  for (int number = 1; number <= error_line && !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    if (number < error_line - 2) continue;
    if (line.contains("\u00a0")) return fmt::format("; line {} has a no-break space", number);
    if (line.starts_with("```")) return fmt::format("; line {} is a Markdown fence", number);
    if (Trimmed(line).starts_with("//")) return fmt::format("; // on line {} does not start a comment", number);
  }
  return "";
}

}  // namespace

int Document::LineOf(std::string_view path) const { return tree->LineOf(path); }

Result<Documents> ParseDocuments(std::string_view text, std::string_view file) {
  if (text.size() > kMaxFileBytes) return Fail(fmt::format("{}: larger than {} MiB", file, kMaxFileBytes >> 20));
  const std::optional<std::string> utf8 = WithoutByteOrderMark(text);
  if (!utf8) return Fail(fmt::format("{}:1: the file has a UTF-16 byte order mark, but is not UTF-16", file));
  if (const std::optional<int> line = FirstLineNotText(*utf8)) {
    return Fail(fmt::format(
        "{}:{}: the file is not text in UTF-8, or in UTF-16 with a byte order mark; save it as UTF-8", file, *line));
  }
  const auto store = std::make_shared<ValueStore>();
  Documents result;
  try {
    for (const Section& section : SplitSections(*utf8, *store)) {
      for (const ValueStore::ValueId root : ReadSection(section, *store)) {
        auto tree = std::make_shared<const DocumentTree>(store, root);
        std::string json = tree->ToJson();
        if (json != "null") result.documents.push_back({.json = std::move(json), .tree = std::move(tree)});
      }
    }
  } catch (const SyntaxError& error) {
    return Fail(fmt::format("{}:{}: {}{}", file, error.line(), error.what(), PastedNear(*utf8, error.line())));
  }
  for (const ValueStore::Duplicate& duplicate : store->duplicates()) {
    result.warnings.push_back(fmt::format("{}:{}: the key \"{}\" is given again, and replaces the one on line {}", file,
                                          duplicate.line, duplicate.key, duplicate.first_line));
  }
  return result;
}

Result<Documents> ReadDocuments(const std::string& path) {
  const Result<std::string> bytes = ReadInputUpTo(path, kMaxFileBytes);
  if (!bytes) return std::unexpected(bytes.error());
  return ParseDocuments(*bytes, DisplayName(path));
}

}  // namespace berth::api
