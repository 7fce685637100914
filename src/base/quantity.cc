#include "base/quantity.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/decimal.h"

namespace berth {
namespace {

constexpr Int128 kMostNanos = Int128{INT64_MAX} * Quantity::kNanosPerUnit;

Int128 Saturated(bool negative) { return negative ? -kMostNanos : kMostNanos; }

int64_t DivideAwayFromZero(Int128 nanos, int64_t divisor) {
  const Int128 quotient = (nanos + (nanos < 0 ? 1 - divisor : divisor - 1)) / divisor;
  return static_cast<int64_t>(std::clamp<Int128>(quotient, INT64_MIN, INT64_MAX));
}

std::string BinarySpelling(Int128 units) {
  static constexpr std::array<std::string_view, 7> kSuffixes = {"", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"};
  size_t power = 0;
  for (; units % 1024 == 0 && power + 1 < kSuffixes.size(); ++power) units /= 1024;
  return fmt::format("{}{}", units, kSuffixes[power]);
}

}  // namespace

Result<Quantity> Quantity::Parse(std::string_view text) {
  const Result<Decimal> number = Decimal::Parse(text);
  if (!number) return std::unexpected(number.error());
  const Int128 nanos = number->DigitsAt(-9).value_or(Saturated(number->digits < 0));
  return Quantity(std::clamp(nanos, -kMostNanos, kMostNanos));
}

int64_t Quantity::Value() const { return DivideAwayFromZero(nanos_, kNanosPerUnit); }

int64_t Quantity::MilliValue() const { return DivideAwayFromZero(nanos_, kNanosPerUnit / 1000); }

std::string Quantity::ToString(Format format) const {
  if (nanos_ == 0) return "0";
  if (format == Format::kBinarySi && nanos_ % kNanosPerUnit == 0 && (*this >= Units(1024) || *this <= Units(-1024))) {
    return BinarySpelling(nanos_ / kNanosPerUnit);
  }
  static constexpr std::array<std::string_view, 10> kSuffixes = {"n", "u", "m", "", "k", "M", "G", "T", "P", "E"};
  Int128 digits = nanos_;
  size_t power = 0;
  for (; digits % 1000 == 0 && power + 1 < kSuffixes.size(); ++power) digits /= 1000;
  const int exponent = (3 * static_cast<int>(power)) - 9;
  if (format == Format::kDecimalExponent && exponent != 0) return fmt::format("{}e{}", digits, exponent);
  return fmt::format("{}{}", digits, kSuffixes[power]);
}

std::string Quantity::ToString() const {
  return ToString(nanos_ % Units(int64_t{1} << 20).nanos_ == 0 ? Format::kBinarySi : Format::kDecimalSi);
}

Quantity Quantity::Times(int64_t count) const {
  Int128 product = 0;
  if (__builtin_mul_overflow(nanos_, count, &product)) return Quantity(Saturated((nanos_ < 0) != (count < 0)));
  return Quantity(std::clamp(product, -kMostNanos, kMostNanos));
}

}  // namespace berth
