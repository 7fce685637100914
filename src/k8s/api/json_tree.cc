#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "k8s/api/document_tree.h"
#include "k8s/api/json_repair.h"

namespace berth::api {
namespace {

bool IsJsonNumber(std::string_view text) {
  const auto take = [&](std::string_view choices) {
    const bool found = !text.empty() && choices.contains(text.front());
    if (found) text.remove_prefix(1);
    return found;
  };
  const auto take_digits = [&] {
    const size_t count = std::min(text.find_first_not_of("0123456789"), text.size());
    text.remove_prefix(count);
    return count > 0;
  };
  take("-");
  if (!take("0") && !take_digits()) return false;
  if (take(".") && !take_digits()) return false;
  if (take("eE")) {
    take("+-");
    if (!take_digits()) return false;
  }
  return text.empty();
}

// Reads JSON that people wrote. simdjson knows no lines, neither of values nor of errors.
class JsonTreeReader {
 public:
  JsonTreeReader(std::string_view text, int line, ValueStore& store) : rest_(text), line_(line), store_(store) {}

  std::vector<ValueStore::ValueId> ReadAll() {
    std::vector<ValueStore::ValueId> roots;
    for (SkipBlanks(); !rest_.empty(); SkipBlanks()) {
      if (!roots.empty()) store_.CountDocument(line_);
      roots.push_back(ReadValue(0));
    }
    return roots;
  }

 private:
  using enum ValueStore::Kind;

  ValueStore::ValueId ReadValue(size_t depth) {
    if (Take('{')) return ReadCollection(kMapping, depth);
    if (Take('[')) return ReadCollection(kList, depth);
    if (Take('"')) return store_.AddScalar(kString, line_, ReadString());
    return store_.AddScalar(kLiteral, line_, ReadLiteral());
  }

  ValueStore::ValueId ReadCollection(ValueStore::Kind kind, size_t depth) {
    ValueStore::Collection collection = ValueStore::Open(kind, line_, depth);
    const char close = kind == kMapping ? '}' : ']';
    while (!Take(close)) {
      if (!collection.children.empty() && !Take(',')) Expected(fmt::format("',' or '{}'", close));
      SkipBlanks();
      ValueStore::Child child{.line = line_};
      if (kind == kMapping) {
        if (!Take('"')) Expected("a key in double quotes");
        child.key = store_.AddText(ReadString());
        if (!Take(':')) Expected("':'");
      }
      child.value = ReadValue(depth + 1);
      store_.Append(collection, child);
    }
    return store_.Close(std::move(collection));
  }

  // From just after the opening quote.
  std::string ReadString() {
    static constexpr std::string_view kEscapes = R"("\/bfnrt)";
    static constexpr std::string_view kEscaped = "\"\\/\b\f\n\r\t";
    std::string text;
    while (!rest_.starts_with('"')) {
      if (rest_.empty() || static_cast<unsigned char>(rest_.front()) < 0x20) Expected("a closing '\"'");
      if (rest_.front() != '\\') {
        text += rest_.front();
        rest_.remove_prefix(1);
      } else if (const std::optional<std::string> character = TakeUnicodeEscape(rest_)) {
        text += *character;
      } else if (rest_.size() > 1 && kEscapes.contains(rest_[1])) {
        text += kEscaped[kEscapes.find(rest_[1])];
        rest_.remove_prefix(2);
      } else {
        throw SyntaxError(line_, "invalid JSON: unknown escape in a string");
      }
    }
    rest_.remove_prefix(1);
    return text;
  }

  std::string_view ReadLiteral() {
    const std::string_view word = rest_.substr(0, rest_.find_first_of(" \t\r\n,]}"));
    if (word != "true" && word != "false" && word != "null" && !IsJsonNumber(word)) Expected("a value");
    rest_.remove_prefix(word.size());
    return word;
  }

  void SkipBlanks() {
    for (; !rest_.empty(); rest_.remove_prefix(1)) {
      const char next = rest_.front();
      if (next != ' ' && next != '\n' && next != '\t' && next != '\r') return;
      if (next == '\n') ++line_;
    }
  }

  bool Take(char wanted) {
    SkipBlanks();
    if (!rest_.starts_with(wanted)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  [[noreturn]] void Expected(std::string_view what) const {
    throw SyntaxError(line_, fmt::format("invalid JSON: expected {}{}", what, rest_.empty() ? " before the end" : ""));
  }

  std::string_view rest_;
  int line_;
  ValueStore& store_;
};

}  // namespace

std::vector<ValueStore::ValueId> ReadJsonValues(std::string_view text, int first_line, ValueStore& store) {
  return JsonTreeReader(text, first_line, store).ReadAll();
}

}  // namespace berth::api
