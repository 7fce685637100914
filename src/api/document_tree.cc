#include "api/document_tree.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "api/encode.h"

namespace berth::api {
namespace {

void AppendJson(const TreeValue& value, std::string& json) {
  using enum TreeValue::Kind;
  if (value.kind == kLiteral || value.kind == kString) {
    json += value.kind == kString ? Quote(value.text) : value.text;
    return;
  }
  json += value.kind == kList ? '[' : '{';
  for (const TreeValue::Child& child : value.children) {
    if (&child != value.children.data()) json += ',';
    if (value.kind == kMapping) json.append(Quote(child.key)).append(":");
    AppendJson(*child.value, json);
  }
  json += value.kind == kList ? ']' : '}';
}

// The child that the first step of `path` names, or null. Removes that step.
const TreeValue::Child* TakeStep(const TreeValue& value, std::string_view& path) {
  if (value.kind == TreeValue::Kind::kList) {
    const size_t close = path.find(']');
    if (!path.starts_with('[') || close == std::string_view::npos) return nullptr;
    size_t index = value.children.size();
    std::from_chars(&path[1], &path[close], index);
    path.remove_prefix(close + 1);
    return index < value.children.size() ? &value.children[index] : nullptr;
  }
  if (path.starts_with('.')) path.remove_prefix(1);
  // A key can contain dots, so take the longest that fits. It sorts after those that it starts with.
  const TreeValue::Child* longest = nullptr;
  for (const TreeValue::Child& child : value.children) {
    const size_t end = child.key.size();
    if (path.starts_with(child.key) && (end == path.size() || path[end] == '.' || path[end] == '[')) longest = &child;
  }
  if (longest != nullptr) path.remove_prefix(longest->key.size());
  return longest;
}

}  // namespace

const TreeValue* DocumentTree::Add(TreeValue value) {
  constexpr size_t kPunctuation = 4;
  if (value.kind == TreeValue::Kind::kMapping) DropDuplicates(value.children);
  value.size = value.text.size() + kPunctuation;
  for (const TreeValue::Child& child : value.children) {
    CheckDepth(child.value->depth, child.line);
    value.size += child.key.size() + child.value->size;
    value.depth = std::max(value.depth, child.value->depth + 1);
  }
  return &values_.emplace_back(std::move(value));
}

void DocumentTree::CheckDepth(size_t depth, int line) {
  if (depth >= kMaxDepth) throw SyntaxError(line, fmt::format("values are nested more than {} deep", kMaxDepth));
}

void DocumentTree::DropDuplicates(std::vector<TreeValue::Child>& children) {
  if (std::ranges::adjacent_find(children, std::greater_equal(), &TreeValue::Child::key) == children.end()) return;
  std::ranges::stable_sort(children, {}, &TreeValue::Child::key);
  std::vector<TreeValue::Child> kept;
  for (TreeValue::Child& child : children) {
    if (!kept.empty() && kept.back().key == child.key) {
      if (!kept.back().merged && !child.merged) {
        duplicates_.push_back({.key = child.key, .first_line = kept.back().line, .line = child.line});
      }
      kept.pop_back();
    }
    kept.push_back(std::move(child));
  }
  children = std::move(kept);
}

std::string DocumentTree::ToJson() const {
  std::string json;
  json.reserve(root().size);
  AppendJson(root(), json);
  return json;
}

int DocumentTree::LineOf(std::string_view path) const {
  const TreeValue* at = &root();
  int line = at->line;
  while (!path.empty()) {
    const TreeValue::Child* child = TakeStep(*at, path);
    if (child == nullptr) break;
    at = child->value;
    line = child->line;
  }
  return line;
}

}  // namespace berth::api
