#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"

namespace berth {

using Int128 = __int128;

// An exact amount of a resource, counted in billionths. Parsing saturates at 2^63-1 units, so billions of parsed
// quantities can be added up without overflow.
class Quantity {
 public:
  static constexpr int64_t kNanosPerUnit = 1'000'000'000;

  enum class Format : uint8_t { kDecimalSi, kBinarySi, kDecimalExponent };

  constexpr Quantity() = default;
  static constexpr Quantity Nanos(Int128 nanos) { return Quantity(nanos); }
  static constexpr Quantity Millis(int64_t millis) { return Quantity(Int128{millis} * 1'000'000); }
  static constexpr Quantity Units(int64_t units) { return Quantity(Int128{units} * kNanosPerUnit); }

  // Kubernetes' syntax, such as "500m", "80Gi" or "1e3". Finer digits round away from zero.
  static Result<Quantity> Parse(std::string_view text);

  [[nodiscard]] constexpr Int128 nanos() const { return nanos_; }
  [[nodiscard]] constexpr bool positive() const { return nanos_ > 0; }
  // Both round away from zero, and saturate.
  [[nodiscard]] int64_t Value() const;
  [[nodiscard]] int64_t MilliValue() const;

  // Kubernetes' canonical spelling in that format.
  [[nodiscard]] std::string ToString(Format format) const;
  // For people: binary for whole multiples of 1Mi, else decimal.
  [[nodiscard]] std::string ToString() const;

  constexpr auto operator<=>(const Quantity&) const = default;
  constexpr Quantity& operator+=(Quantity other) { return *this = *this + other; }
  constexpr Quantity& operator-=(Quantity other) { return *this = *this - other; }
  constexpr Quantity operator-() const { return Quantity(-nanos_); }
  friend constexpr Quantity operator+(Quantity a, Quantity b) { return Quantity(a.nanos_ + b.nanos_); }
  friend constexpr Quantity operator-(Quantity a, Quantity b) { return Quantity(a.nanos_ - b.nanos_); }
  // Saturates at 2^63-1 units.
  [[nodiscard]] Quantity Times(int64_t count) const;

 private:
  constexpr explicit Quantity(Int128 nanos) : nanos_(nanos) {}

  Int128 nanos_ = 0;
};

}  // namespace berth
