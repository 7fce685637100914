#include <fmt/core.h>
#include <yaml.h>

#include <algorithm>
#include <new>
#include <ranges>
#include <utility>

#include "api/document_tree.h"
#include "api/yaml_scalar.h"
#include "base/string_map.h"

namespace berth::api {
namespace {

std::string_view TextOf(const yaml_char_t* text) { return text == nullptr ? "" : reinterpret_cast<const char*>(text); }

// Builds trees from libyaml's events. kubectl's YAML parser is a port of libyaml, so the two accept the same syntax.
class YamlTreeReader {
 public:
  YamlTreeReader(std::string_view text, int first_line, size_t& expansion)
      : text_(text), first_line_(first_line), expansion_(&expansion) {
    if (yaml_parser_initialize(&parser_) == 0) throw std::bad_alloc();
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const unsigned char*>(text.data()), text.size());
  }
  YamlTreeReader(const YamlTreeReader&) = delete;
  YamlTreeReader& operator=(const YamlTreeReader&) = delete;
  ~YamlTreeReader() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }

  std::deque<DocumentTree> ReadAll() {
    std::deque<DocumentTree> trees;
    while (Next() != YAML_STREAM_END_EVENT) {
      if (event_.type != YAML_DOCUMENT_START_EVENT) continue;
      anchors_.clear();
      Next();
      ReadValue(trees.emplace_back(), 0);
    }
    return trees;
  }

 private:
  using enum TreeValue::Kind;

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
  const TreeValue* ReadValue(DocumentTree& tree, size_t depth) {
    if (event_.type == YAML_ALIAS_EVENT) return ReadAlias();
    const std::string anchor(TextOf(Anchor()));
    if (!anchor.empty()) anchors_[anchor] = nullptr;
    const TreeValue* value = tree.Add(event_.type == YAML_SCALAR_EVENT ? ReadScalar() : ReadCollection(tree, depth));
    if (!anchor.empty()) anchors_[anchor] = value;
    return value;
  }

  [[nodiscard]] const yaml_char_t* Anchor() const {
    if (event_.type == YAML_SCALAR_EVENT) return event_.data.scalar.anchor;
    return event_.type == YAML_MAPPING_START_EVENT ? event_.data.mapping_start.anchor
                                                   : event_.data.sequence_start.anchor;
  }

  const TreeValue* ReadAlias() {
    const std::string_view name = TextOf(event_.data.alias.anchor);
    const TreeValue* const* value = Find(anchors_, name);
    if (value == nullptr) throw SyntaxError(line(), fmt::format("no anchor &{} comes before this alias", name));
    if (*value == nullptr) throw SyntaxError(line(), fmt::format("the anchor &{} contains itself", name));
    if ((*value)->size > *expansion_) throw SyntaxError(line(), "aliases expand to too much text");
    *expansion_ -= (*value)->size;
    return *value;
  }

  [[nodiscard]] TreeValue ReadScalar() const {
    const auto& scalar = event_.data.scalar;
    TreeValue value{
        .kind = kString, .line = line(), .text = {reinterpret_cast<const char*>(scalar.value), scalar.length}};
    const std::string_view tag = TextOf(scalar.tag);
    const bool typed = tag == YAML_NULL_TAG || tag == YAML_BOOL_TAG || tag == YAML_INT_TAG || tag == YAML_FLOAT_TAG;
    if (!typed && (!tag.empty() || scalar.style != YAML_PLAIN_SCALAR_STYLE)) return value;
    if (std::optional<std::string> literal = ResolvePlainScalar(value.text, value.line)) {
      value.kind = kLiteral;
      value.text = std::move(*literal);
    } else if (typed) {
      throw SyntaxError(value.line, fmt::format("\"{}\" is not a {}", value.text, tag));
    }
    return value;
  }

  TreeValue ReadCollection(DocumentTree& tree, size_t depth) {
    DocumentTree::CheckDepth(depth, line());
    TreeValue value{.kind = event_.type == YAML_MAPPING_START_EVENT ? kMapping : kList, .line = line()};
    while (Next() != (value.kind == kMapping ? YAML_MAPPING_END_EVENT : YAML_SEQUENCE_END_EVENT)) {
      if (value.kind == kMapping) {
        ReadField(tree, depth + 1, value.children);
      } else {
        value.children.push_back({.line = line(), .value = ReadValue(tree, depth + 1)});
      }
    }
    return value;
  }

  void ReadField(DocumentTree& tree, size_t depth, std::vector<TreeValue::Child>& fields) {
    const int key_line = line();
    const bool plain = event_.type == YAML_SCALAR_EVENT && event_.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    const TreeValue* key = ReadValue(tree, depth);
    if (key->kind == kMapping || key->kind == kList) {
      throw SyntaxError(key_line, "a key cannot be a mapping or a list; is this a template that was not rendered?");
    }
    if (key->kind == kLiteral && key->text == "null") throw SyntaxError(key_line, "a key cannot be null");
    Next();
    const TreeValue* value = ReadValue(tree, depth);
    if (!plain || key->text != "<<") {
      fields.push_back({.key = key->text, .line = key_line, .value = value});
    } else if (value->kind == kList) {
      for (const auto& item : std::views::reverse(value->children)) Merge(*item.value, key_line, fields);
    } else {
      Merge(*value, key_line, fields);
    }
  }

  // As in kubectl, and unlike YAML's own rule, merged keys replace those written above the merge.
  static void Merge(const TreeValue& source, int line, std::vector<TreeValue::Child>& fields) {
    if (source.kind != kMapping) throw SyntaxError(line, "<< needs a mapping, or a list of mappings");
    for (const TreeValue::Child& field : source.children) fields.emplace_back(field).merged = true;
  }

  std::string_view text_;
  int first_line_;
  size_t* expansion_;
  yaml_parser_t parser_{};
  yaml_event_t event_{};
  // Null while the anchored value is being read.
  StringMap<const TreeValue*> anchors_;
};

}  // namespace

std::deque<DocumentTree> ReadYamlTrees(std::string_view text, int first_line, size_t& expansion) {
  return YamlTreeReader(text, first_line, expansion).ReadAll();
}

}  // namespace berth::api
