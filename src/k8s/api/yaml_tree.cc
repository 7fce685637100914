#include <fmt/core.h>
#include <yaml.h>

#include <algorithm>
#include <new>
#include <optional>
#include <ranges>
#include <utility>

#include "base/string_map.h"
#include "k8s/api/document_tree.h"
#include "k8s/api/yaml_scalar.h"

namespace berth::api {
namespace {

std::string_view TextOf(const yaml_char_t* text) { return text == nullptr ? "" : reinterpret_cast<const char*>(text); }

// Builds trees from libyaml's events. kubectl's YAML parser is a port of libyaml, so the two accept the same syntax.
class YamlTreeReader {
 public:
  YamlTreeReader(std::string_view text, int first_line, ValueStore& store)
      : text_(text), first_line_(first_line), store_(store) {
    if (yaml_parser_initialize(&parser_) == 0) throw std::bad_alloc();
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const unsigned char*>(text.data()), text.size());
  }
  YamlTreeReader(const YamlTreeReader&) = delete;
  YamlTreeReader& operator=(const YamlTreeReader&) = delete;
  ~YamlTreeReader() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }

  std::vector<ValueStore::ValueId> ReadAll() {
    std::vector<ValueStore::ValueId> roots;
    while (Next() != YAML_STREAM_END_EVENT) {
      if (event_.type != YAML_DOCUMENT_START_EVENT) continue;
      anchors_.clear();
      Next();
      if (!roots.empty()) store_.CountDocument(line());
      roots.push_back(ReadValue(0));
    }
    return roots;
  }

 private:
  using enum ValueStore::Kind;
  using ValueId = ValueStore::ValueId;

  yaml_event_type_t Next() {
    yaml_event_delete(&event_);
    if (yaml_parser_parse(&parser_, &event_) == 0) throw ParserError();
    return event_.type;
  }

  [[nodiscard]] int LineAt(const yaml_mark_t& mark) const { return first_line_ + static_cast<int>(mark.line); }
  [[nodiscard]] int line() const { return LineAt(event_.start_mark); }

  [[nodiscard]] SyntaxError ParserError() const {
    std::string cause = fmt::format("invalid YAML: {}", parser_.problem == nullptr ? "out of memory" : parser_.problem);
    if (parser_.error == YAML_READER_ERROR) {
      return {first_line_ + static_cast<int>(std::ranges::count(text_.substr(0, parser_.problem_offset), '\n')), cause};
    }
    if (parser_.context != nullptr)
      cause += fmt::format(" {} from line {}", parser_.context, LineAt(parser_.context_mark));
    if (parser_.buffer.pointer != nullptr && *parser_.buffer.pointer == '\t') cause += "; indent with spaces, not tabs";
    return {LineAt(parser_.problem_mark), cause};
  }

  // From the value's first event to its last.
  ValueId ReadValue(size_t depth) {
    if (event_.type == YAML_ALIAS_EVENT) return ReadAlias();
    const std::string anchor(TextOf(Anchor()));
    if (!anchor.empty()) anchors_[anchor] = std::nullopt;
    if (anchors_.size() > ValueStore::kMaxEntries) {
      throw LimitError(line(), fmt::format("the document has more than {} anchors", ValueStore::kMaxEntries));
    }
    const ValueId value = event_.type == YAML_SCALAR_EVENT ? ReadScalar() : ReadCollection(depth);
    if (!anchor.empty()) anchors_[anchor] = value;
    return value;
  }

  [[nodiscard]] const yaml_char_t* Anchor() const {
    if (event_.type == YAML_SCALAR_EVENT) return event_.data.scalar.anchor;
    return event_.type == YAML_MAPPING_START_EVENT ? event_.data.mapping_start.anchor
                                                   : event_.data.sequence_start.anchor;
  }

  ValueId ReadAlias() {
    const std::string_view name = TextOf(event_.data.alias.anchor);
    const std::optional<ValueId>* value = Find(anchors_, name);
    if (value == nullptr) throw SyntaxError(line(), fmt::format("no anchor &{} comes before this alias", name));
    if (!*value) throw SyntaxError(line(), fmt::format("the anchor &{} contains itself", name));
    store_.CountAlias(**value, line());
    return **value;
  }

  ValueId ReadScalar() {
    const auto& scalar = event_.data.scalar;
    const std::string_view text(reinterpret_cast<const char*>(scalar.value), scalar.length);
    const std::string_view tag = TextOf(scalar.tag);
    const bool typed = tag == YAML_NULL_TAG || tag == YAML_BOOL_TAG || tag == YAML_INT_TAG || tag == YAML_FLOAT_TAG;
    if (typed || (tag.empty() && scalar.style == YAML_PLAIN_SCALAR_STYLE)) {
      if (const auto literal = ResolvePlainScalar(text, line())) return store_.AddScalar(kLiteral, line(), *literal);
      if (typed) throw SyntaxError(line(), fmt::format("\"{}\" is not a {}", text, tag));
    }
    return store_.AddScalar(kString, line(), text);
  }

  ValueId ReadCollection(size_t depth) {
    const bool mapping = event_.type == YAML_MAPPING_START_EVENT;
    ValueStore::Collection collection = ValueStore::Open(mapping ? kMapping : kList, line(), depth);
    while (Next() != (mapping ? YAML_MAPPING_END_EVENT : YAML_SEQUENCE_END_EVENT)) {
      if (mapping) {
        ReadField(depth + 1, collection);
      } else {
        store_.Append(collection, {.line = line(), .value = ReadValue(depth + 1)});
      }
    }
    return store_.Close(std::move(collection));
  }

  void ReadField(size_t depth, ValueStore::Collection& mapping) {
    const int key_line = line();
    const bool plain = event_.type == YAML_SCALAR_EVENT && event_.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    const ValueStore::Value key = store_[ReadValue(depth)];
    if (key.kind == kMapping || key.kind == kList) {
      throw SyntaxError(key_line, "a key cannot be a mapping or a list; is this a template that was not rendered?");
    }
    if (key.kind == kLiteral && store_.TextOf(key.content) == "null") {
      throw SyntaxError(key_line, "a key cannot be null");
    }
    Next();
    const ValueId value = ReadValue(depth);
    if (!plain || store_.TextOf(key.content) != "<<") {
      store_.Append(mapping, {.key = key.content, .line = key_line, .value = value});
    } else if (store_[value].kind == kList) {
      for (const auto& item : std::views::reverse(store_.ChildrenOf(store_[value])))
        Merge(item.value, key_line, mapping);
    } else {
      Merge(value, key_line, mapping);
    }
  }

  // As in kubectl, and unlike YAML's own rule, merged keys replace those written above the merge.
  void Merge(ValueId source, int key_line, ValueStore::Collection& mapping) {
    if (store_[source].kind != kMapping) throw SyntaxError(key_line, "<< needs a mapping, or a list of mappings");
    for (ValueStore::Child field : store_.ChildrenOf(store_[source])) {
      field.merged = true;
      store_.Append(mapping, field);
    }
  }

  std::string_view text_;
  int first_line_;
  ValueStore& store_;
  yaml_parser_t parser_{};
  yaml_event_t event_{};
  // Nothing while the anchored value is being read.
  StringMap<std::optional<ValueId>> anchors_;
};

}  // namespace

std::vector<ValueStore::ValueId> ReadYamlValues(std::string_view text, int first_line, ValueStore& store) {
  return YamlTreeReader(text, first_line, store).ReadAll();
}

}  // namespace berth::api
