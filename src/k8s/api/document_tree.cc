#include "k8s/api/document_tree.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "k8s/api/encode.h"

namespace berth::api {
namespace {

constexpr uint32_t kPunctuationBytes = 4;
constexpr size_t kMostDuplicatesNoted = 100;

void CheckDepth(size_t depth, int line) {
  if (depth < ValueStore::kMaxDepth) return;
  throw LimitError(line, fmt::format("values are nested more than {} deep", ValueStore::kMaxDepth));
}

void AppendJson(const ValueStore& store, const ValueStore::Value& value, std::string& json) {
  using enum ValueStore::Kind;
  if (value.kind == kLiteral) {
    json += store.TextOf(value.content);
    return;
  }
  if (value.kind == kString) {
    json += Quote(store.TextOf(value.content));
    return;
  }
  json += value.kind == kList ? '[' : '{';
  std::string_view comma;
  for (const ValueStore::Child& child : store.ChildrenOf(value)) {
    json += std::exchange(comma, ",");
    if (value.kind == kMapping) json.append(Quote(store.TextOf(child.key))).append(":");
    AppendJson(store, store[child.value], json);
  }
  json += value.kind == kList ? ']' : '}';
}

// The child that the first step of `path` names, or null. Removes that step.
const ValueStore::Child* TakeStep(const ValueStore& store, const ValueStore::Value& value, std::string_view& path) {
  if (value.kind == ValueStore::Kind::kList) {
    const size_t close = path.find(']');
    if (!path.starts_with('[') || close == std::string_view::npos) return nullptr;
    uint32_t index = value.content.count;
    std::from_chars(&path[1], &path[close], index);
    path.remove_prefix(close + 1);
    return index < value.content.count ? &store.ChildrenOf(value)[index] : nullptr;
  }
  if (value.kind != ValueStore::Kind::kMapping) return nullptr;
  if (path.starts_with('.')) path.remove_prefix(1);
  // A key can contain dots, so take the longest that fits. It sorts after those that it starts with.
  const ValueStore::Child* longest = nullptr;
  for (const ValueStore::Child& child : store.ChildrenOf(value)) {
    const size_t end = child.key.count;
    if (!path.starts_with(store.TextOf(child.key))) continue;
    if (end == path.size() || path[end] == '.' || path[end] == '[') longest = &child;
  }
  if (longest != nullptr) path.remove_prefix(longest->key.count);
  return longest;
}

}  // namespace

ValueStore::Span ValueStore::AddText(std::string_view text) {
  const Span span{.first = static_cast<uint32_t>(text_.size()), .count = static_cast<uint32_t>(text.size())};
  text_ += text;
  return span;
}

ValueStore::ValueId ValueStore::Add(const Value& value) {
  values_.push_back(value);
  return static_cast<ValueId>(values_.size() - 1);
}

ValueStore::ValueId ValueStore::AddScalar(Kind kind, int line, std::string_view text) {
  const Span content = AddText(text);
  return Add({.kind = kind, .size = content.count + kPunctuationBytes, .line = line, .content = content});
}

ValueStore::Collection ValueStore::Open(Kind kind, int line, size_t depth) {
  CheckDepth(depth, line);
  return {.kind = kind, .line = line};
}

void ValueStore::Append(Collection& collection, const Child& child) {
  CheckDepth(values_[child.value].depth, child.line);
  if (collection.children.size() == kMaxEntries) {
    throw LimitError(collection.line, fmt::format("a list or mapping has more than {} entries", kMaxEntries));
  }
  if (++appended_ > kMaxValues) {
    throw LimitError(child.line, fmt::format("the file has more than {} values", kMaxValues));
  }
  collection.children.push_back(child);
}

ValueStore::ValueId ValueStore::Close(Collection collection) {
  std::vector<Child>& children = collection.children;
  if (collection.kind == Kind::kMapping) DropDuplicates(children);
  Value value{
      .kind = collection.kind,
      .size = kPunctuationBytes,
      .line = collection.line,
      .content = {.first = static_cast<uint32_t>(children_.size()), .count = static_cast<uint32_t>(children.size())}};
  for (const Child& child : children) {
    value.size += child.key.count + values_[child.value].size;
    value.depth = std::max<uint8_t>(value.depth, values_[child.value].depth + 1);
    children_.push_back(child);
  }
  return Add(value);
}

void ValueStore::CountAlias(ValueId value, int line) {
  expansion_ += values_[value].size;
  if (expansion_ <= kMaxExpansionBytes) return;
  throw LimitError(line, fmt::format("aliases expand to more than {} MiB", kMaxExpansionBytes >> 20));
}

void ValueStore::CountDocument(int line) {
  if (++documents_ < kMaxEntries) return;
  throw LimitError(line, fmt::format("the file has more than {} documents", kMaxEntries));
}

void ValueStore::DropDuplicates(std::vector<Child>& children) {
  const auto key = [this](const Child& child) { return TextOf(child.key); };
  if (std::ranges::adjacent_find(children, std::greater_equal(), key) == children.end()) return;
  std::ranges::stable_sort(children, {}, key);
  size_t kept = 0;
  for (const Child& child : children) {
    if (kept > 0 && key(children[kept - 1]) == key(child)) {
      const Child& earlier = children[--kept];
      if (!earlier.merged && !child.merged && duplicates_.size() < kMostDuplicatesNoted) {
        duplicates_.push_back({.key = std::string(key(child)), .first_line = earlier.line, .line = child.line});
      }
    }
    children[kept++] = child;
  }
  children.resize(kept);
}

std::string DocumentTree::ToJson() const {
  const ValueStore::Value& root = (*store_)[root_];
  std::string json;
  json.reserve(root.size);
  AppendJson(*store_, root, json);
  return json;
}

int DocumentTree::LineOf(std::string_view path) const {
  const ValueStore::Value* at = &(*store_)[root_];
  int line = at->line;
  while (!path.empty()) {
    const ValueStore::Child* child = TakeStep(*store_, *at, path);
    if (child == nullptr) break;
    at = &(*store_)[child->value];
    line = child->line;
  }
  return line;
}

}  // namespace berth::api
