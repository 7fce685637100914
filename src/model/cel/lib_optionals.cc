#include <utility>

#include "base/precise_time.h"
#include "model/cel/libraries.h"

namespace berth::cel {
namespace {

bool IsZero(const Value& value) {
  switch (value.kind()) {
    case Kind::kNull:
    case Kind::kBool:
    case Kind::kInt:
    case Kind::kUint:
    case Kind::kDuration:
      return value.natural() == 0;
    case Kind::kDouble:
      return value.real() == 0;
    case Kind::kString:
    case Kind::kBytes:
      return value.text().empty();
    case Kind::kList:
      return value.elements().empty();
    case Kind::kMap:
      return value.entries().empty();
    case Kind::kTimestamp:
      return value.object<PreciseTime>() == PreciseTime{.seconds = std::chrono::sys_days(std::chrono::year(1) / 1 / 1)};
    default:
      return false;
  }
}

Value OfNonZero(const Call& call) { return IsZero(call[0]) ? Value::None() : Value::Some(call[0]); }

Value HasValue(const Call& call) { return Value::Bool(call[0].content() != nullptr); }

Value Content(const Call& call) {
  return call[0].content() != nullptr ? *call[0].content() : Value::Failure("the optional has no value");
}

Value First(const Call& call) {
  return call[0].elements().empty() ? Value::None() : Value::Some(call[0].elements().front());
}

Value Last(const Call& call) {
  return call[0].elements().empty() ? Value::None() : Value::Some(call[0].elements().back());
}

Value Unwrap(const Call& call) {
  std::vector<Value> contents;
  for (const Value& element : call[0].elements()) {
    if (!element.is(Kind::kOptional)) return Value::Failure("cannot unwrap " + Describe(element));
    if (element.content() != nullptr) contents.push_back(*element.content());
  }
  return Value::List(std::move(contents));
}

}  // namespace

void AddOptionals(Registry& registry) {
  constexpr Traits kShallow = {.shallow = true};
  registry.Add("optional.none() optional<A>", [](const Call&) { return Value::None(); });
  registry.Add("optional.of(A) optional<A>", [](const Call& call) { return Value::Some(call[0]); }, kShallow);
  registry.Add("optional.ofNonZeroValue(A) optional<A>", OfNonZero, kShallow);
  registry.Add(".hasValue(optional<A>) bool", HasValue, kShallow);
  registry.Add(".value(optional<A>) A", Content, kShallow);
  registry.Add(".first(list<A>) optional<A>", First, kShallow);
  registry.Add(".last(list<A>) optional<A>", Last, kShallow);
  registry.Add("optional.unwrap(list<optional<A>>) list<A>", Unwrap);
  registry.Add(".unwrapOpt(list<optional<A>>) list<A>", Unwrap);
}

}  // namespace berth::cel
