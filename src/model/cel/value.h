#pragma once

#include <bit>
#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "model/cel/type.h"

namespace berth::cel {

struct Entry;

// An immutable value, cheap to copy. A failure is a value too, since `&&`, `||` and loops may yet discard it.
// Callers check kind() before they use an accessor.
class Value {
 public:
  Value() = default;  // null
  static Value Bool(bool truth) { return {Kind::kBool, truth ? 1U : 0U}; }
  static Value Int(int64_t number) { return {Kind::kInt, static_cast<uint64_t>(number)}; }
  static Value Uint(uint64_t number) { return {Kind::kUint, number}; }
  static Value Double(double number) { return {Kind::kDouble, std::bit_cast<uint64_t>(number)}; }
  static Value Duration(int64_t nanos) { return {Kind::kDuration, static_cast<uint64_t>(nanos)}; }
  // It stands for the device under evaluation.
  static Value Device() { return {Kind::kDevice, 0}; }
  static Value None() { return {Kind::kOptional, 0}; }

  // Types, semvers, URLs, addresses, networks and formats are held as text too, the same for equal values.
  static Value Text(Kind kind, std::string text);
  static Value String(std::string_view text);
  static Value Failure(std::string message);

  // These fail past the limit on nesting. Map also fails on a key that is no bool, number or string; of equal keys
  // the last wins.
  static Value Some(Value content);
  static Value List(std::vector<Value> elements);
  static Value Map(std::vector<Entry> entries);

  // A quantity is a Decimal, a timestamp a PreciseTime and a regex an RE2.
  template <typename T, typename... Args>
  static Value Object(Kind kind, Args&&... args) {
    Value value(kind, 0);
    value.object_ = std::make_shared<T>(std::forward<Args>(args)...);
    return value;
  }

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] bool is(Kind kind) const { return kind_ == kind; }
  [[nodiscard]] bool failed() const { return kind_ == Kind::kError; }
  // The ticks that it takes to visit all of it. What is shared counts each time it appears.
  [[nodiscard]] uint64_t weight() const { return weight_; }

  [[nodiscard]] bool truth() const { return bits_ != 0; }
  // Of an int, or a duration's nanoseconds.
  [[nodiscard]] int64_t integer() const { return static_cast<int64_t>(bits_); }
  [[nodiscard]] uint64_t natural() const { return bits_; }
  [[nodiscard]] double real() const { return std::bit_cast<double>(bits_); }
  [[nodiscard]] std::string_view text() const { return object<std::string>(); }
  [[nodiscard]] const std::vector<Value>& elements() const { return object<std::vector<Value>>(); }
  // In the order of their keys.
  [[nodiscard]] const std::vector<Entry>& entries() const { return object<std::vector<Entry>>(); }
  // Of an optional; null if it is empty.
  [[nodiscard]] const Value* content() const { return static_cast<const Value*>(object_.get()); }
  template <typename T>
  [[nodiscard]] const T& object() const {
    return *static_cast<const T*>(object_.get());
  }

  // What a map has under `key`, or null.
  [[nodiscard]] const Value* Find(const Value& key) const;
  // The same map, but selecting or indexing a key that it lacks gives an empty map.
  [[nodiscard]] Value WithEmptyDefault() const;
  [[nodiscard]] bool has_empty_default() const { return bits_ != 0; }

 private:
  Value(Kind kind, uint64_t bits) : kind_(kind), bits_(bits) {}
  void AccountFor(const Value& part);
  static Value WithinDepth(Value container);

  Kind kind_ = Kind::kNull;
  uint16_t depth_ = 0;
  uint32_t weight_ = 0;
  uint64_t bits_ = 0;
  std::shared_ptr<const void> object_;
};

struct Entry {
  Value key;
  Value value;
};

// Numbers compare by value whatever their kinds; other values of different kinds differ.
bool Equal(const Value& a, const Value& b);
// Empty if `<` is not defined between the two. Unordered if either is NaN.
std::optional<std::partial_ordering> Compare(const Value& a, const Value& b);
// For messages: a scalar as it is written, else the name of its kind.
std::string Describe(const Value& value);

}  // namespace berth::cel
