#include "model/cel/type.h"

#include <algorithm>
#include <array>
#include <utility>

namespace berth::cel {
namespace {

constexpr auto kKindNames = std::to_array<std::string_view>({
    "null", "bool",   "int",      "uint",  "double", "string",   "bytes",  "duration", "timestamp",
    "list", "map",    "optional", "type",  "device", "quantity", "semver", "url",      "ip",
    "cidr", "format", "regex",    "error", "dyn",    "any",      "_",      "A",        "B",
});
static_assert(kKindNames.size() == static_cast<size_t>(Kind::kParamB) + 1);

bool IsNullable(Kind kind) {
  return kind == Kind::kDuration || kind == Kind::kTimestamp || kind == Kind::kOptional ||
         (kind >= Kind::kDevice && kind <= Kind::kFormat);
}

Type Wrapping(Kind kind, Type inner) {
  Type type{kind};
  type.params.push_back(std::move(inner));
  return type;
}

}  // namespace

std::string_view KindName(Kind kind) { return kKindNames[static_cast<size_t>(kind)]; }

std::optional<Kind> KindNamed(std::string_view name) {
  const auto* found = std::ranges::find(kKindNames, name);
  if (found == kKindNames.end()) return std::nullopt;
  return static_cast<Kind>(found - kKindNames.begin());
}

size_t Type::CountParts() const {
  size_t count = 1;
  for (const Type& param : params) count += param.CountParts();
  return count;
}

std::string Type::ToString() const {
  std::string text(KindName(kind));
  for (size_t i = 0; i < params.size(); ++i) text.append(i == 0 ? "<" : ", ").append(params[i].ToString());
  return params.empty() ? text : text + ">";
}

Type ListOf(Type element) { return Wrapping(Kind::kList, std::move(element)); }

Type MapOf(Type key, Type value) {
  Type type = Wrapping(Kind::kMap, std::move(key));
  type.params.push_back(std::move(value));
  return type;
}

Type OptionalOf(Type content) { return Wrapping(Kind::kOptional, std::move(content)); }

std::optional<Type> Join(const Type& a, const Type& b) {
  if (a.kind == Kind::kOpen) return b;
  if (b.kind == Kind::kOpen) return a;
  if (b.dynamic() || (a.kind == Kind::kNull && IsNullable(b.kind))) return b;
  if (a.dynamic() || (b.kind == Kind::kNull && IsNullable(a.kind))) return a;
  if (a.kind != b.kind) return std::nullopt;
  Type joined{a.kind};
  for (size_t i = 0; i < a.params.size(); ++i) {
    std::optional<Type> param = Join(a.params[i], b.params[i]);
    if (!param) return std::nullopt;
    joined.params.push_back(*std::move(param));
  }
  return joined;
}

bool SameType(const Type& a, const Type& b) {
  if (a.kind == Kind::kOpen || b.kind == Kind::kOpen) return true;
  return a.kind == b.kind && std::ranges::equal(a.params, b.params, SameType);
}

}  // namespace berth::cel
