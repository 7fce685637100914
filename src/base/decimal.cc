#include "base/decimal.h"

#include <algorithm>
#include <charconv>
#include <string>

namespace berth {
namespace {

constexpr int64_t kFinestExponent = -9;
constexpr size_t kMostDigits = 37;

struct Suffix {
  Quantity::Format format = Quantity::Format::kDecimalSi;
  int64_t power_of_ten = 0;
  int64_t power_of_1024 = 0;
};

std::string_view TakeDigits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

// True for a minus.
bool TakeSign(std::string_view& text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  return negative;
}

std::optional<Suffix> ParseSuffix(std::string_view text) {
  if (text.empty()) return Suffix{};
  if (text.size() == 1) {
    const size_t place = std::string_view("num kMGTPE").find(text[0]);
    if (place == std::string_view::npos || text[0] == ' ') return std::nullopt;
    return Suffix{.power_of_ten = kFinestExponent + (3 * static_cast<int64_t>(place))};
  }
  if (text.substr(1) == "i") {
    const size_t place = std::string_view("KMGTPE").find(text[0]);
    if (place == std::string_view::npos) return std::nullopt;
    return Suffix{.format = Quantity::Format::kBinarySi, .power_of_1024 = static_cast<int64_t>(place) + 1};
  }
  if (text[0] != 'e' && text[0] != 'E') return std::nullopt;
  text.remove_prefix(1);
  const bool negative = TakeSign(text);
  const std::string_view digits = TakeDigits(text);
  int32_t power = 0;
  if (!text.empty() || std::from_chars(digits.begin(), digits.end(), power).ec != std::errc()) return std::nullopt;
  return Suffix{.format = Quantity::Format::kDecimalExponent, .power_of_ten = negative ? -power : power};
}

// Kubernetes decides this from the number of digits written, not from the value.
bool IsCompact(std::string_view whole, std::string_view fraction, const Suffix& suffix) {
  const int64_t whole_digits = std::max<int64_t>(std::ssize(whole), 1);
  if (suffix.power_of_1024 > 0) return fraction.empty() && whole_digits + (3 * suffix.power_of_1024) <= 14;
  return whole_digits + std::ssize(fraction) <= 18 && suffix.power_of_ten - std::ssize(fraction) >= kFinestExponent;
}

void MultiplyBy1024(std::string& digits) {
  int carry = 0;
  for (size_t i = digits.size(); i-- > 0;) {
    carry += (digits[i] - '0') * 1024;
    digits[i] = static_cast<char>('0' + (carry % 10));
    carry /= 10;
  }
  if (carry > 0) digits.insert(0, std::to_string(carry));
}

// Drops the digits that are too fine or too many, rounding up.
Decimal Rounded(std::string_view digits, int64_t exponent) {
  digits.remove_prefix(std::min(digits.find_first_not_of('0'), digits.size()));
  const auto dropped = std::max<int64_t>({0, kFinestExponent - exponent, std::ssize(digits) - int64_t{kMostDigits}});
  const auto kept = static_cast<size_t>(std::max<int64_t>(std::ssize(digits) - dropped, 0));
  Decimal result{.exponent = exponent + dropped};
  for (const char digit : digits.substr(0, kept)) result.digits = (result.digits * 10) + (digit - '0');
  if (digits.find_first_not_of('0', kept) != std::string_view::npos) ++result.digits;
  return result;
}

}  // namespace

Result<Decimal> Decimal::Parse(std::string_view text) {
  std::string_view rest = text;
  const bool negative = TakeSign(rest);
  std::string_view whole = TakeDigits(rest);
  whole.remove_prefix(std::min(whole.find_first_not_of('0'), whole.size()));
  std::string_view fraction;
  if (rest.starts_with('.')) {
    rest.remove_prefix(1);
    fraction = TakeDigits(rest);
  }
  const std::optional<Suffix> suffix = ParseSuffix(rest);
  if (text.empty() || !suffix) {
    return Fail("\"" + std::string(text) + "\" is not a quantity, such as 2, 500m, 80Gi or 1e3");
  }

  std::string written = std::string(whole).append(fraction);
  for (int64_t i = 0; i < suffix->power_of_1024; ++i) MultiplyBy1024(written);
  Decimal result = Rounded(written, suffix->power_of_ten - std::ssize(fraction));
  if (suffix->power_of_1024 > 0 && result.Compare({.digits = INT64_MAX}) > 0) result = {.digits = INT64_MAX};
  if (negative) result.digits = -result.digits;
  result.format = suffix->format;
  result.compact = IsCompact(whole, fraction, *suffix);
  return result;
}

std::optional<Int128> Decimal::DigitsAt(int64_t lower) const {
  Int128 scaled = digits;
  for (int64_t at = exponent; at > lower && scaled != 0; --at) {
    if (__builtin_mul_overflow(scaled, 10, &scaled)) return std::nullopt;
  }
  return scaled;
}

std::strong_ordering Decimal::Compare(const Decimal& other) const {
  const int64_t lower = std::min(exponent, other.exponent);
  const std::optional<Int128> mine = DigitsAt(lower);
  const std::optional<Int128> theirs = other.DigitsAt(lower);
  // Only one of them is scaled up. If that overflows, it is the further from zero.
  if (!mine) return digits <=> 0;
  if (!theirs) return 0 <=> other.digits;
  return *mine <=> *theirs;
}

std::optional<int64_t> Decimal::AsInteger() const {
  if (!compact || exponent < 0) return std::nullopt;
  const std::optional<Int128> value = DigitsAt(0);
  if (!value || *value > INT64_MAX || *value < INT64_MIN) return std::nullopt;
  return static_cast<int64_t>(*value);
}

}  // namespace berth
