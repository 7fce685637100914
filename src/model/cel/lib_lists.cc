#include <algorithm>
#include <bit>
#include <numeric>
#include <string>
#include <utility>

#include "model/cel/libraries.h"

namespace berth::cel {
namespace {

using Elements = std::vector<Value>;

// Null if any two of them can be ordered, else the failure.
Value CheckOrdered(const Elements& values) {
  for (const Value& value : values) {
    const auto order = Compare(values[0], value).value_or(std::partial_ordering::unordered);
    if (order == std::partial_ordering::unordered) {
      return Value::Failure(Describe(values[0]) + " and " + Describe(value) + " cannot be ordered");
    }
  }
  return {};
}

bool Before(const Value& a, const Value& b) { return Compare(a, b) == std::partial_ordering::less; }

Value IsSorted(const Call& call) {
  if (Value failure = CheckOrdered(call[0].elements()); failure.failed()) return failure;
  return Value::Bool(std::ranges::is_sorted(call[0].elements(), Before));
}

template <bool kLargest>
Value Extreme(const Call& call) {
  const Elements& values = call[0].elements();
  if (values.empty()) return Value::Failure(kLargest ? "an empty list has no max" : "an empty list has no min");
  if (Value failure = CheckOrdered(values); failure.failed()) return failure;
  return kLargest ? *std::ranges::max_element(values, Before) : *std::ranges::min_element(values, Before);
}

Value SumFrom(Value total, const Call& call) {
  for (const Value& element : call[0].elements()) {
    total = Plus(total, element);
    if (total.failed()) break;
  }
  return total;
}

// -1 if it is absent.
int64_t PlaceOf(const Elements& values, const Value& wanted) {
  const auto found = std::ranges::find_if(values, [&](const Value& value) { return Equal(value, wanted); });
  return found == values.end() ? -1 : found - values.begin();
}

Value LastPlaceOf(const Call& call) {
  const Elements& values = call[0].elements();
  size_t end = values.size();
  while (end > 0 && !Equal(values[end - 1], call[1])) --end;
  return Value::Int(static_cast<int64_t>(end) - 1);
}

// An attribute that is no list counts as a list of itself.
Value Includes(const Call& call) {
  return Value::Bool(call[0].is(Kind::kList) ? PlaceOf(call[0].elements(), call[1]) >= 0 : Equal(call[0], call[1]));
}

Value Slice(const Call& call) {
  const Elements& values = call[0].elements();
  const int64_t start = call[1].integer();
  const int64_t end = call[2].integer();
  if (start < 0 || end < start || end > std::ssize(values)) {
    return Value::Failure("cannot slice from " + Describe(call[1]) + " to " + Describe(call[2]) + " in a list of " +
                          std::to_string(values.size()));
  }
  return Value::List({values.begin() + start, values.begin() + end});
}

void AppendFlattened(Elements& flat, const Value& list, int64_t levels) {
  for (const Value& element : list.elements()) {
    if (levels > 0 && element.is(Kind::kList)) {
      AppendFlattened(flat, element, levels - 1);
    } else {
      flat.push_back(element);
    }
  }
}

Value Flatten(const Call& call) {
  const int64_t levels = call.size() > 1 ? call[1].integer() : 1;
  if (levels < 0) return Value::Failure("flatten() takes no negative depth");
  Elements flat;
  AppendFlattened(flat, call[0], levels);
  return Value::List(std::move(flat));
}

// Pays for looking up each element of one list in another.
bool ChargeLookUps(const Call& call, const Value& wanted, const Value& among) {
  return call.meter.Charge(wanted.elements().size() * among.weight());
}

Value Distinct(const Call& call) {
  if (!ChargeLookUps(call, call[0], call[0])) return TooCostly();
  Elements kept;
  for (const Value& element : call[0].elements()) {
    if (PlaceOf(kept, element) < 0) kept.push_back(element);
  }
  return Value::List(std::move(kept));
}

Value Reverse(const Call& call) { return Value::List({call[0].elements().rbegin(), call[0].elements().rend()}); }

Value Sort(const Call& call) { return SortedByKeys(call[0].elements(), call[0].elements(), call.meter); }

Value Range(const Call& call) {
  const auto count = static_cast<uint64_t>(std::clamp<int64_t>(call[0].integer(), 0, kMaxCost + 1));
  if (!call.meter.Charge(count * kStep)) return TooCostly();
  Elements numbers;
  numbers.reserve(count);
  while (numbers.size() < count) numbers.push_back(Value::Int(std::ssize(numbers)));
  return Value::List(std::move(numbers));
}

// How many elements of `wanted` are also in `among`. Meaningless once the meter has run out.
size_t CountShared(const Call& call, const Value& wanted, const Value& among) {
  if (!ChargeLookUps(call, wanted, among)) return 0;
  const auto is_shared = [&](const Value& element) { return PlaceOf(among.elements(), element) >= 0; };
  return static_cast<size_t>(std::ranges::count_if(wanted.elements(), is_shared));
}

bool IsSubset(const Call& call, const Value& part, const Value& whole) {
  return CountShared(call, part, whole) == part.elements().size();
}

void AddSets(Registry& registry) {
  registry.Add("sets.contains(list<A>, list<A>) bool",
               [](const Call& call) { return Value::Bool(IsSubset(call, call[1], call[0])); });
  registry.Add("sets.equivalent(list<A>, list<A>) bool", [](const Call& call) {
    return Value::Bool(IsSubset(call, call[0], call[1]) && IsSubset(call, call[1], call[0]));
  });
  registry.Add("sets.intersects(list<A>, list<A>) bool",
               [](const Call& call) { return Value::Bool(CountShared(call, call[0], call[1]) > 0); });
}

}  // namespace

Value SortedByKeys(const std::vector<Value>& elements, const std::vector<Value>& keys, Meter& meter) {
  uint64_t weight = 0;
  for (const Value& key : keys) weight += kStep + key.weight();
  if (!meter.Charge(weight * std::bit_width(keys.size()))) return TooCostly();
  if (Value failure = CheckOrdered(keys); failure.failed()) return failure;
  std::vector<size_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](size_t a, size_t b) { return Before(keys[a], keys[b]); });
  Elements sorted;
  sorted.reserve(order.size());
  for (const size_t index : order) sorted.push_back(elements[index]);
  return Value::List(std::move(sorted));
}

void AddLists(Registry& registry) {
  registry.AddEach(".isSorted(list<$>) bool", kOrderedKinds, IsSorted);
  registry.AddEach(".min(list<$>) $", kOrderedKinds, Extreme<false>);
  registry.AddEach(".max(list<$>) $", kOrderedKinds, Extreme<true>);
  registry.AddEach(".sort(list<$>) list<$>", kOrderedKinds, Sort);
  registry.Add(".sum(list<int>) int", [](const Call& call) { return SumFrom(Value::Int(0), call); });
  registry.Add(".sum(list<uint>) uint", [](const Call& call) { return SumFrom(Value::Uint(0), call); });
  registry.Add(".sum(list<double>) double", [](const Call& call) { return SumFrom(Value::Double(0), call); });
  registry.Add(".sum(list<duration>) duration", [](const Call& call) { return SumFrom(Value::Duration(0), call); });
  registry.Add(".indexOf(list<A>, A) int",
               [](const Call& call) { return Value::Int(PlaceOf(call[0].elements(), call[1])); });
  registry.Add(".lastIndexOf(list<A>, A) int", LastPlaceOf);
  registry.Add(".includes(dyn, dyn) bool", Includes);
  registry.Add(".slice(list<A>, int, int) list<A>", Slice);
  registry.Add(".flatten(list<list<A>>) list<A>", Flatten);
  registry.Add(".flatten(list<dyn>, int) list<dyn>", Flatten);
  registry.Add(".distinct(list<A>) list<A>", Distinct);
  registry.Add(".reverse(list<A>) list<A>", Reverse);
  registry.Add("lists.range(int) list<int>", Range);
  AddSets(registry);
}

}  // namespace berth::cel
