#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace berth::cel {

enum class Kind : uint8_t {
  // Of both values and types.
  kNull,
  kBool,
  kInt,
  kUint,
  kDouble,
  kString,
  kBytes,
  kDuration,
  kTimestamp,
  kList,
  kMap,
  kOptional,
  kType,
  kDevice,
  kQuantity,
  kSemver,
  kUrl,
  kIp,
  kCidr,
  kFormat,
  // Of values only.
  kRegex,
  kError,
  // Of types only. `any` is an attribute's type. It is like `dyn`, but may be a selector's result, and not a range.
  kDyn,
  kAny,
  // The element of an empty list, which takes whatever type it meets.
  kOpen,
  // The type parameters of a signature.
  kParamA,
  kParamB,
};

std::string_view KindName(Kind kind);
std::optional<Kind> KindNamed(std::string_view name);
// Whether `<` compares two values of the kind.
constexpr bool IsOrdered(Kind kind) { return kind >= Kind::kBool && kind <= Kind::kTimestamp; }

// What is known of a value before evaluation.
struct Type {
  // Whether values of any kind can turn up.
  [[nodiscard]] bool dynamic() const { return kind == Kind::kDyn || kind == Kind::kAny || kind == Kind::kOpen; }
  // This type and all those within it.
  [[nodiscard]] size_t CountParts() const;
  [[nodiscard]] std::string ToString() const;

  Kind kind = Kind::kDyn;
  // A list's element, a map's key and value, or an optional's content.
  std::vector<Type> params;
};

Type ListOf(Type element);
Type MapOf(Type key, Type value);
Type OptionalOf(Type content);

// The type that covers both, where one may stand for the other.
std::optional<Type> Join(const Type& a, const Type& b);
// Equality, apart from what either leaves open.
bool SameType(const Type& a, const Type& b);

}  // namespace berth::cel
