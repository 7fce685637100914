#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <ranges>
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

// The text is past a limit, whichever language it is read in.
class LimitError : public SyntaxError {
 public:
  using SyntaxError::SyntaxError;
};

// The values of one file, with their lines. A dump has millions, so they are small and refer to each other by place.
// It keeps the file's limits: a method that would pass one throws LimitError.
class ValueStore {
 public:
  static constexpr size_t kMaxDepth = 200;
  // Of one list or mapping, and of documents in a file.
  static constexpr size_t kMaxEntries = 1'000'000;
  static constexpr size_t kMaxValues = 16'000'000;
  // What aliases may add: enough for thousands of pods that share one spec.
  static constexpr size_t kMaxExpansionBytes = size_t{32} << 20;

  using ValueId = uint32_t;
  // A literal is a number, a boolean or null.
  enum class Kind : uint8_t { kLiteral, kString, kList, kMapping };

  // A stretch of the store's text, or of its children.
  struct Span {
    uint32_t first = 0;
    uint32_t count = 0;
  };

  struct Value {
    Kind kind = Kind::kLiteral;
    // With its aliases expanded: its levels of nesting, and roughly its length as JSON.
    uint8_t depth = 0;
    uint32_t size = 0;
    int line = 0;
    // A string's content, a literal as JSON, or children. A mapping's are sorted by key.
    Span content;
  };

  // Through aliases, a value can be the child of many.
  struct Child {
    // Empty in a list.
    Span key;
    int line = 0;
    ValueId value = 0;
    // It came from a merge, so that it may replace a key or be replaced without a warning.
    bool merged = false;
  };

  // A list or mapping that is being read.
  struct Collection {
    Kind kind = Kind::kList;
    int line = 0;
    std::vector<Child> children;
  };

  struct Duplicate {
    std::string key;
    int first_line = 0;
    int line = 0;
  };

  Span AddText(std::string_view text);
  ValueId AddScalar(Kind kind, int line, std::string_view text);
  // Begins a collection inside `depth` others.
  static Collection Open(Kind kind, int line, size_t depth);
  void Append(Collection& collection, const Child& child);
  // Of equal keys the last stays.
  ValueId Close(Collection collection);
  void CountAlias(ValueId value, int line);
  // For each but the first.
  void CountDocument(int line);

  [[nodiscard]] const Value& operator[](ValueId id) const { return values_[id]; }
  // Valid until more is added.
  [[nodiscard]] std::string_view TextOf(Span span) const { return {text_.data() + span.first, span.count}; }
  [[nodiscard]] auto ChildrenOf(const Value& value) const {
    return std::views::counted(children_.begin() + value.content.first, value.content.count);
  }
  // The first hundred.
  [[nodiscard]] const std::vector<Duplicate>& duplicates() const { return duplicates_; }
  // For a reader that goes over the same text again.
  void ForgetDuplicatesFrom(size_t count) { duplicates_.resize(count); }

 private:
  ValueId Add(const Value& value);
  void DropDuplicates(std::vector<Child>& children);

  std::string text_;
  std::deque<Value> values_;
  std::deque<Child> children_;
  std::vector<Duplicate> duplicates_;
  size_t appended_ = 0;
  size_t expansion_ = 0;
  size_t documents_ = 0;
};

class DocumentTree {
 public:
  DocumentTree(std::shared_ptr<const ValueStore> store, ValueStore::ValueId root)
      : store_(std::move(store)), root_(root) {}

  [[nodiscard]] std::string ToJson() const;
  [[nodiscard]] int LineOf(std::string_view path) const;

 private:
  std::shared_ptr<const ValueStore> store_;
  ValueStore::ValueId root_;
};

// Each reads valid UTF-8 that starts at `first_line` of its file, returns the documents' roots, and throws SyntaxError.
std::vector<ValueStore::ValueId> ReadJsonValues(std::string_view text, int first_line, ValueStore& store);
std::vector<ValueStore::ValueId> ReadYamlValues(std::string_view text, int first_line, ValueStore& store);

}  // namespace berth::api
