#include <algorithm>
#include <array>
#include <string>

#include "base/quantity.h"
#include "model/cel/libraries.h"
#include "model/cel/text.h"

namespace berth::cel {
namespace {

template <typename Number>
Value WholeArithmetic(char op, Number a, Number b, Value (*make)(Number)) {
  Number result = 0;
  bool overflow = false;
  if (op == '+') {
    overflow = __builtin_add_overflow(a, b, &result);
  } else if (op == '-') {
    overflow = __builtin_sub_overflow(a, b, &result);
  } else if (op == '*') {
    overflow = __builtin_mul_overflow(a, b, &result);
  } else {
    if (b == 0) return Value::Failure("division by zero");
    const Int128 quotient = Int128{a} / b;
    overflow = quotient != static_cast<Number>(quotient);
    result = static_cast<Number>(op == '/' ? quotient : a - (quotient * b));
  }
  return overflow ? Value::Failure("integer overflow") : make(result);
}

double RealArithmetic(char op, double a, double b) {
  if (op == '+') return a + b;
  if (op == '-') return a - b;
  return op == '*' ? a * b : a / b;
}

Value Arithmetic(char op, const Value& a, const Value& b) {
  if (a.kind() == b.kind()) {
    if (a.is(Kind::kInt)) return WholeArithmetic(op, a.integer(), b.integer(), Value::Int);
    if (a.is(Kind::kUint)) return WholeArithmetic(op, a.natural(), b.natural(), Value::Uint);
    if (a.is(Kind::kDuration)) return WholeArithmetic(op, a.integer(), b.integer(), Value::Duration);
    if (a.is(Kind::kDouble)) return Value::Double(RealArithmetic(op, a.real(), b.real()));
  }
  return NoOverload(std::string(1, op), std::array{a, b});
}

template <char kOp>
Value Calculate(const Call& call) {
  return Arithmetic(kOp, call[0], call[1]);
}

Value ConcatenateText(const Call& call) {
  return Value::Text(call[0].kind(), std::string(call[0].text()).append(call[1].text()));
}

Value ConcatenateLists(const Call& call) {
  std::vector<Value> elements = call[0].elements();
  elements.insert(elements.end(), call[1].elements().begin(), call[1].elements().end());
  return Value::List(std::move(elements));
}

bool MeteredEqual(const Call& call) {
  return call.meter.Charge(std::min(call[0].weight(), call[1].weight())) && Equal(call[0], call[1]);
}

// Kubernetes' own types refuse to be compared with another type, but only as the left operand of ==.
Value Equals(const Call& call) {
  const bool strict = call[0].kind() >= Kind::kQuantity && call[0].kind() <= Kind::kFormat;
  if (strict && call[0].kind() != call[1].kind() && !call[1].is(Kind::kNull)) return NoOverload("==", call.args);
  return Value::Bool(MeteredEqual(call));
}

template <bool (*kHolds)(std::partial_ordering)>
Value Ordered(const Call& call) {
  const auto order = Compare(call[0], call[1]).value_or(std::partial_ordering::unordered);
  if (order == std::partial_ordering::unordered) return Value::Failure("NaN cannot be ordered");
  return Value::Bool(kHolds(order));
}

void AddOrdering(Registry& registry, const std::string& symbol, Function run) {
  registry.AddEach(symbol + "($, $) bool", kOrderedKinds, run);
  registry.AddEach(symbol + "(int, $) bool", std::array{Kind::kUint, Kind::kDouble}, run);
  registry.AddEach(symbol + "(uint, $) bool", std::array{Kind::kInt, Kind::kDouble}, run);
  registry.AddEach(symbol + "(double, $) bool", std::array{Kind::kInt, Kind::kUint}, run);
}

Value InList(const Call& call) {
  return Value::Bool(
      std::ranges::any_of(call[1].elements(), [&](const Value& element) { return Equal(call[0], element); }));
}

Value InMap(const Call& call) {
  if (!call.meter.Charge(call[0].weight())) return TooCostly();
  return Value::Bool(call[1].Find(call[0]) != nullptr);
}

Value SizeOf(const Call& call) {
  const Value& value = call[0];
  if (value.is(Kind::kList)) return Value::Int(std::ssize(value.elements()));
  if (value.is(Kind::kMap)) return Value::Int(std::ssize(value.entries()));
  if (value.is(Kind::kBytes)) return Value::Int(std::ssize(value.text()));
  return Value::Int(static_cast<int64_t>(CountCodePoints(value.text())));
}

}  // namespace

Value Plus(const Value& a, const Value& b) { return Arithmetic('+', a, b); }

void AddOperators(Registry& registry) {
  constexpr std::array kNumbers = {Kind::kInt, Kind::kUint, Kind::kDouble};
  constexpr std::array kAddable = {Kind::kInt, Kind::kUint, Kind::kDouble, Kind::kDuration};
  registry.AddEach("+($, $) $", kAddable, Calculate<'+'>);
  registry.AddEach("-($, $) $", kAddable, Calculate<'-'>);
  registry.AddEach("*($, $) $", kNumbers, Calculate<'*'>);
  registry.AddEach("/($, $) $", kNumbers, Calculate<'/'>);
  registry.AddEach("%($, $) $", std::array{Kind::kInt, Kind::kUint}, Calculate<'%'>);
  registry.AddEach("+($, $) $", std::array{Kind::kString, Kind::kBytes}, ConcatenateText);
  registry.Add("+(list<A>, list<A>) list<A>", ConcatenateLists);
  registry.Add("-(int) int", [](const Call& call) { return Arithmetic('-', Value::Int(0), call[0]); });
  registry.Add("-(double) double", [](const Call& call) { return Value::Double(-call[0].real()); });
  registry.Add("!(bool) bool", [](const Call& call) { return Value::Bool(!call[0].truth()); });

  constexpr Traits kShallow = {.shallow = true};
  registry.Add("==(A, A) bool", Equals, kShallow);
  registry.Add("!=(A, A) bool", [](const Call& call) { return Value::Bool(!MeteredEqual(call)); }, kShallow);
  AddOrdering(registry, "<", Ordered<std::is_lt>);
  AddOrdering(registry, "<=", Ordered<std::is_lteq>);
  AddOrdering(registry, ">", Ordered<std::is_gt>);
  AddOrdering(registry, ">=", Ordered<std::is_gteq>);

  registry.Add("in(A, list<A>) bool", InList);
  registry.Add("in(A, map<A, B>) bool", InMap, kShallow);
  for (const std::string name : {"size", ".size"}) {
    registry.Add(name + "(string) int", SizeOf);
    registry.Add(name + "(bytes) int", SizeOf, kShallow);
    registry.Add(name + "(list<A>) int", SizeOf, kShallow);
    registry.Add(name + "(map<A, B>) int", SizeOf, kShallow);
  }
}

}  // namespace berth::cel
