#pragma once

#include <array>
#include <string_view>

#include "model/cel/registry.h"
#include "model/cel/value.h"

namespace berth::cel {

// Each is in the lib_*.cc of its name.
void AddOperators(Registry& registry);
void AddConversions(Registry& registry);
void AddTime(Registry& registry);
void AddOptionals(Registry& registry);
void AddStrings(Registry& registry);
void AddInterpolation(Registry& registry);
void AddRegex(Registry& registry);
void AddLists(Registry& registry);
void AddQuantity(Registry& registry);
void AddSemver(Registry& registry);
void AddUrl(Registry& registry);
void AddNetwork(Registry& registry);
void AddFormats(Registry& registry);

// What the libraries share with each other and with the evaluator.

inline constexpr std::array kOrderedKinds = {Kind::kBool,   Kind::kInt,   Kind::kUint,     Kind::kDouble,
                                             Kind::kString, Kind::kBytes, Kind::kDuration, Kind::kTimestamp};

// a + b, for two numbers of one kind or two durations.
Value Plus(const Value& a, const Value& b);
// string(value), for the ordered kinds.
Value Stringify(const Value& value);
// `elements` in the order of `keys`, which has one for each. Equal keys keep their order.
Value SortedByKeys(const std::vector<Value>& elements, const std::vector<Value>& keys, Meter& meter);
// These give a failure for text that spells no such thing.
Value QuantityFrom(std::string_view text);
Value SemverFrom(std::string_view text);
// An absolute URL or an absolute path.
bool IsUrl(std::string_view text);

}  // namespace berth::cel
