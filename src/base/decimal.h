#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/quantity.h"
#include "base/result.h"

namespace berth {

// A quantity as it was written, digits * 10^exponent, for those who need more range than Quantity has.
struct Decimal {
  // Keeps 37 significant digits, none finer than a billionth. Only binary suffixes saturate, at 2^63-1.
  static Result<Decimal> Parse(std::string_view text);

  // The digits that spell the same number with `lower`, which is at most `exponent`. Empty on overflow.
  [[nodiscard]] std::optional<Int128> DigitsAt(int64_t lower) const;
  // The value, where Kubernetes takes it for an integer. That depends on the spelling: "2" is one, "2000m" is not.
  [[nodiscard]] std::optional<int64_t> AsInteger() const;
  // By value, whatever the spelling.
  [[nodiscard]] std::strong_ordering Compare(const Decimal& other) const;

  Int128 digits = 0;
  int64_t exponent = 0;
  Quantity::Format format = Quantity::Format::kDecimalSi;
  // Whether Kubernetes holds the digits in 64 bits, and not as a number of arbitrary precision.
  bool compact = true;
};

}  // namespace berth
