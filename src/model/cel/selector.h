#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/result.h"

namespace berth::cel {

// The variable `device`. It borrows its strings for the length of one evaluation.
struct Device {
  struct Version {
    std::string_view text;
  };
  struct Attribute {
    std::string_view domain;
    std::string_view id;
    // monostate is a value of an unknown kind, which is an error to read.
    std::variant<std::monostate, int64_t, bool, std::string_view, Version> value;
  };
  struct Capacity {
    std::string_view domain;
    std::string_view id;
    std::string_view quantity;
  };

  std::string_view driver;
  bool allow_multiple_allocations = false;
  std::vector<Attribute> attributes;
  std::vector<Capacity> capacity;
};

// A part of a device that an expression can see. An absent domain or id stands for every one.
struct Read {
  enum class From : uint8_t { kAttributes, kCapacity };

  From from = From::kAttributes;
  std::optional<std::string> domain;
  std::optional<std::string> id;
  // Set if the expression only tests the value for being one of these, which are sorted. All other strings are then
  // alike to it.
  std::optional<std::vector<std::string>> compared_with;
};

// A compiled and type-checked device selector. Immutable, and cheap to copy.
class Selector {
 public:
  // The error has the position and the cause, but not the expression.
  static Result<Selector> Compile(std::string_view expression);

  // What its constants and regular expressions cost to compile, on the scale of an evaluation.
  [[nodiscard]] uint64_t compile_cost() const;

  // An error if evaluation fails, gives no bool, or passes the cost limit. Adds its cost to `cost`, if given.
  [[nodiscard]] Result<bool> Matches(const Device& device, uint64_t* cost = nullptr) const;

  // Two devices get the same result if they agree on these, on `driver` and on `allow_multiple_allocations`.
  [[nodiscard]] const std::vector<Read>& reads() const;

 private:
  struct Program;
  explicit Selector(std::shared_ptr<const Program> program);

  std::shared_ptr<const Program> program_;
};

}  // namespace berth::cel
