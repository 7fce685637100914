#include "base/quantity.h"

#include "base/check.h"
#include "base/time.h"
#include "fuzz/targets.h"

namespace berth::fuzz {
namespace {

void CheckQuantity(Quantity amount) {
  using enum Quantity::Format;
  for (const Quantity::Format format : {kDecimalSi, kBinarySi, kDecimalExponent}) {
    const Result<Quantity> again = Quantity::Parse(amount.ToString(format));
    Check(again && *again == amount, "a quantity reads back equal");
  }
  Check((amount.Value() > 0) == amount.positive() && (amount.MilliValue() > 0) == amount.positive() &&
            amount.Times(INT64_MAX).positive() == amount.positive(),
        "a quantity saturates, and keeps its sign");
}

}  // namespace

// Durations and times too, whose spellings are near neighbours.
void FuzzQuantity(std::string_view input) {
  if (const Result<Quantity> amount = Quantity::Parse(input)) CheckQuantity(*amount);
  if (const Result<Duration> span = ParseDuration(input)) {
    const Result<Duration> again = ParseDuration(FormatDuration(*span));
    Check(again && *again == *span, "a duration reads back equal");
  }
  if (const Result<Instant> time = ParseTime(input)) {
    // An offset can take it out of the years of four digits.
    Check(ParseTime(FormatMicroTime(*time)).value_or(*time) == *time, "a time reads back equal");
  }
}

}  // namespace berth::fuzz
