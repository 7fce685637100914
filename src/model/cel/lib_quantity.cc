#include <algorithm>
#include <cmath>

#include "base/decimal.h"
#include "model/cel/libraries.h"
#include "model/cel/text.h"

namespace berth::cel {
namespace {

Decimal DecimalOf(const Value& quantity_or_int) {
  return quantity_or_int.is(Kind::kInt) ? Decimal{.digits = quantity_or_int.integer()}
                                        : quantity_or_int.object<Decimal>();
}

int64_t QuantityOrder(const Decimal& a, const Decimal& b) {
  const std::strong_ordering order = a.Compare(b);
  if (order == 0) return 0;
  return order < 0 ? -1 : 1;
}

int64_t QuantityOrder(const Call& call) { return QuantityOrder(DecimalOf(call[0]), DecimalOf(call[1])); }

bool FitsInt64(Int128 number) { return number >= INT64_MIN && number <= INT64_MAX; }

template <int kSign>
Value QuantitySum(const Call& call) {
  const Decimal a = DecimalOf(call[0]);
  const Decimal b = DecimalOf(call[1]);
  // A zero leaves the other's spelling alone, which isInteger() can tell.
  Decimal sum{.exponent = std::min(a.exponent, b.exponent)};
  if (a.digits == 0) sum.exponent = b.exponent;
  if (b.digits == 0) sum.exponent = a.exponent;
  const std::optional<Int128> left = a.DigitsAt(sum.exponent);
  std::optional<Int128> right = b.DigitsAt(sum.exponent);
  if (!left || !right || __builtin_mul_overflow(*right, kSign, &*right) ||
      __builtin_add_overflow(*left, *right, &sum.digits)) {
    return Value::Failure("the quantity would have more than 37 digits");
  }
  sum.compact = a.compact && b.compact && FitsInt64(*left) && FitsInt64(*right) && FitsInt64(sum.digits);
  return Value::Object<Decimal>(Kind::kQuantity, sum);
}

Value AsInteger(const Call& call) {
  const std::optional<int64_t> integer = DecimalOf(call[0]).AsInteger();
  return integer ? Value::Int(*integer) : Value::Failure("the quantity is not written as an integer; see isInteger()");
}

Value AsApproximateFloat(const Call& call) {
  const Decimal number = DecimalOf(call[0]);
  if (number.digits == 0) return Value::Double(0);
  return Value::Double(static_cast<double>(number.digits) * std::pow(10.0, static_cast<double>(number.exponent)));
}

}  // namespace

Value QuantityFrom(std::string_view text) {
  const Result<Decimal> number = Decimal::Parse(text);
  if (!number) return Value::Failure(Excerpt(text) + " is not a quantity, such as 500m or 80Gi");
  return Value::Object<Decimal>(Kind::kQuantity, *number);
}

void AddQuantity(Registry& registry) {
  registry.Add("quantity(string) quantity", [](const Call& call) { return QuantityFrom(call[0].text()); });
  registry.Add("isQuantity(string) bool",
               [](const Call& call) { return Value::Bool(!QuantityFrom(call[0].text()).failed()); });
  registry.Add("sign(quantity) int",
               [](const Call& call) { return Value::Int(QuantityOrder(DecimalOf(call[0]), {})); });
  registry.Add(".compareTo(quantity, quantity) int", [](const Call& call) { return Value::Int(QuantityOrder(call)); });
  registry.Add(".isGreaterThan(quantity, quantity) bool",
               [](const Call& call) { return Value::Bool(QuantityOrder(call) > 0); });
  registry.Add(".isLessThan(quantity, quantity) bool",
               [](const Call& call) { return Value::Bool(QuantityOrder(call) < 0); });
  registry.AddEach(".add(quantity, $) quantity", std::array{Kind::kQuantity, Kind::kInt}, QuantitySum<1>);
  registry.AddEach(".sub(quantity, $) quantity", std::array{Kind::kQuantity, Kind::kInt}, QuantitySum<-1>);
  registry.Add(".isInteger(quantity) bool",
               [](const Call& call) { return Value::Bool(DecimalOf(call[0]).AsInteger().has_value()); });
  registry.Add(".asInteger(quantity) int", AsInteger);
  registry.Add(".asApproximateFloat(quantity) double", AsApproximateFloat);
}

}  // namespace berth::cel
