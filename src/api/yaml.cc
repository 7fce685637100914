#include "api/yaml.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "api/document_tree.h"
#include "api/unicode.h"

namespace berth::api {
namespace {

constexpr size_t kMaxFileBytes = size_t{256} << 20;
// What aliases may add to a file: enough for thousands of pods that share one spec.
constexpr size_t kMaxExpansionBytes = size_t{32} << 20;

// The text between two lines of "---".
struct Section {
  std::string_view text;
  int first_line = 1;
};

void CheckCharacters(std::string_view line, int number) {
  while (!line.empty()) {
    const size_t length = line.front() == '\0' ? 0 : Utf8Length(line);
    if (length == 0) throw SyntaxError(number, "the file is not text in UTF-8, or in UTF-16 with a byte order mark");
    line.remove_prefix(length);
  }
}

std::vector<Section> SplitSections(std::string_view text) {
  std::vector<Section> sections;
  size_t start = 0;
  int first_line = 1;
  int number = 1;
  for (size_t at = 0; at < text.size(); ++number) {
    const size_t end = std::min(text.find('\n', at), text.size() - 1) + 1;
    const std::string_view line = text.substr(at, end - at);
    CheckCharacters(line, number);
    if (line.starts_with("---")) {
      const size_t more = line.find_first_not_of(" \t\r\n", 3);
      if (more != std::string_view::npos && line[more] != '#') {
        throw SyntaxError(number, "only a comment may follow --- on its line");
      }
      sections.push_back({.text = text.substr(start, at - start), .first_line = first_line});
      start = end;
      first_line = number + 1;
    }
    at = end;
  }
  sections.push_back({.text = text.substr(start), .first_line = first_line});
  return sections;
}

std::deque<DocumentTree> ReadSection(const Section& section, size_t& expansion) {
  const size_t first = section.text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  if (section.text[first] != '{') return ReadYamlTrees(section.text, section.first_line, expansion);
  try {
    return ReadJsonTrees(section.text, section.first_line);
  } catch (const SyntaxError& as_json) {
    try {
      return ReadYamlTrees(section.text, section.first_line, expansion);
    } catch (const SyntaxError& as_yaml) {
      // Keys in double quotes say that JSON was meant.
      const size_t key = section.text.find_first_not_of(" \t\r\n", first + 1);
      throw key == std::string_view::npos || section.text[key] == '"' ? as_json : as_yaml;
    }
  }
}

Result<std::string> ReadBytes(const std::string& path) {
  const auto failure = [&] { return Fail(DisplayName(path) + ": " + std::generic_category().message(errno)); };
  const auto close = [](std::FILE* file) { (void)std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> opened(path == "-" ? nullptr : std::fopen(path.c_str(), "rbe"));
  std::FILE* const file = path == "-" ? stdin : opened.get();
  if (file == nullptr) return failure();
  std::string bytes;
  std::array<char, 1 << 16> buffer{};
  while (bytes.size() <= kMaxFileBytes && std::feof(file) == 0) {
    bytes.append(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), file));
    if (std::ferror(file) != 0) return failure();
  }
  return bytes;
}

}  // namespace

int Document::LineOf(std::string_view path) const { return tree->LineOf(path); }

Result<Documents> ParseDocuments(std::string_view text, std::string_view file) {
  if (text.size() > kMaxFileBytes) return Fail(fmt::format("{}: larger than {} MiB", file, kMaxFileBytes >> 20));
  const std::optional<std::string> utf8 = ToUtf8(text);
  if (!utf8) return Fail(fmt::format("{}:1: the file has a UTF-16 byte order mark, but is not UTF-16", file));
  Documents result;
  size_t expansion = kMaxExpansionBytes;
  try {
    for (const Section& section : SplitSections(*utf8)) {
      for (DocumentTree& tree : ReadSection(section, expansion)) {
        for (const DocumentTree::Duplicate& duplicate : tree.duplicates()) {
          result.warnings.push_back(fmt::format("{}:{}: the key \"{}\" is given again, and replaces the one on line {}",
                                                file, duplicate.line, duplicate.key, duplicate.first_line));
        }
        std::string json = tree.ToJson();
        if (json == "null") continue;
        result.documents.push_back({.json = std::move(json), .tree = std::make_shared<DocumentTree>(std::move(tree))});
      }
    }
  } catch (const SyntaxError& error) {
    return Fail(fmt::format("{}:{}: {}", file, error.line(), error.what()));
  }
  return result;
}

Result<Documents> ReadDocuments(const std::string& path) {
  const Result<std::string> bytes = ReadBytes(path);
  if (!bytes) return std::unexpected(bytes.error());
  return ParseDocuments(*bytes, DisplayName(path));
}

}  // namespace berth::api
