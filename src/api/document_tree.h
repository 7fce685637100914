#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// What the readers of YAML and of JSON text share, for this folder alone.
namespace berth::api {

// Thrown while a file is read, and caught in ParseDocuments.
class SyntaxError : public std::runtime_error {
 public:
  SyntaxError(int line, const std::string& cause) : std::runtime_error(cause), line_(line) {}

  [[nodiscard]] int line() const { return line_; }

 private:
  int line_;
};

struct TreeValue {
  // A literal is a number, a boolean or null.
  enum class Kind : uint8_t { kLiteral, kString, kList, kMapping };

  struct Child {
    // Empty in a list.
    std::string key;
    int line = 0;
    const TreeValue* value = nullptr;
    // It came from a merge, so that it may replace a key or be replaced without a warning.
    bool merged = false;
  };

  Kind kind = Kind::kLiteral;
  int line = 0;
  // A string's content, or a literal as JSON.
  std::string text;
  // A mapping's are sorted by key. Through aliases, a value can be the child of many.
  std::vector<Child> children;
  // Of the value with its aliases expanded: roughly its length as JSON, and its levels of nesting.
  size_t size = 0;
  size_t depth = 0;
};

// The values of one document, with their lines.
class DocumentTree {
 public:
  static constexpr size_t kMaxDepth = 200;

  struct Duplicate {
    std::string key;
    int first_line = 0;
    int line = 0;
  };

  // Takes a value whose children were added before; the last one added is the root. Of equal keys the last stays.
  // Throws SyntaxError if it is nested too deeply.
  const TreeValue* Add(TreeValue value);
  // For a reader that is about to open a list or mapping inside `depth` others.
  static void CheckDepth(size_t depth, int line);

  [[nodiscard]] const TreeValue& root() const { return values_.back(); }
  [[nodiscard]] const std::vector<Duplicate>& duplicates() const { return duplicates_; }
  [[nodiscard]] std::string ToJson() const;
  [[nodiscard]] int LineOf(std::string_view path) const;

 private:
  void DropDuplicates(std::vector<TreeValue::Child>& children);

  std::deque<TreeValue> values_;
  std::vector<Duplicate> duplicates_;
};

// Each reads valid UTF-8 that starts at `first_line` of its file, and throws SyntaxError.
std::deque<DocumentTree> ReadJsonTrees(std::string_view text, int first_line);
// `expansion` is how many bytes aliases may still add to the file, and is reduced by what they do add.
std::deque<DocumentTree> ReadYamlTrees(std::string_view text, int first_line, size_t& expansion);

}  // namespace berth::api
