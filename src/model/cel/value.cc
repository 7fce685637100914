#include "model/cel/value.h"

#include <algorithm>
#include <cmath>

#include "base/decimal.h"
#include "base/precise_time.h"
#include "model/cel/limits.h"
#include "model/cel/text.h"

namespace berth::cel {
namespace {

bool IsNumber(const Value& value) { return value.is(Kind::kInt) || value.is(Kind::kUint) || value.is(Kind::kDouble); }

Int128 WholeNumber(const Value& number) {
  return number.is(Kind::kInt) ? Int128{number.integer()} : Int128{number.natural()};
}

double RealNumber(const Value& number) {
  return number.is(Kind::kDouble) ? number.real() : static_cast<double>(WholeNumber(number));
}

bool IsKey(const Value& value) {
  return value.is(Kind::kString) || value.is(Kind::kBool) || (IsNumber(value) && !std::isnan(RealNumber(value)));
}

bool KeyBefore(const Value& a, const Value& b) {
  const std::optional<std::partial_ordering> order = Compare(a, b);
  return order ? *order < 0 : a.kind() < b.kind();
}

uint32_t SaturatedWeight(uint64_t weight) { return static_cast<uint32_t>(std::min<uint64_t>(weight, UINT32_MAX)); }

}  // namespace

Value Value::Text(Kind kind, std::string text) {
  const uint32_t weight = SaturatedWeight(text.size());
  Value value = Object<std::string>(kind, std::move(text));
  value.weight_ = weight;
  return value;
}

Value Value::String(std::string_view text) { return Text(Kind::kString, std::string(text)); }

Value Value::Failure(std::string message) { return Text(Kind::kError, std::move(message)); }

void Value::AccountFor(const Value& part) {
  weight_ = SaturatedWeight(weight() + kStep + part.weight());
  depth_ = std::max(depth_, static_cast<uint16_t>(part.depth_ + 1));
}

Value Value::WithinDepth(Value container) {
  if (container.depth_ <= kMaxDepth) return container;
  return Failure("a value is nested more than " + std::to_string(kMaxDepth) + " deep");
}

Value Value::Some(Value content) {
  Value optional = Object<Value>(Kind::kOptional, std::move(content));
  optional.AccountFor(*optional.content());
  return WithinDepth(std::move(optional));
}

Value Value::List(std::vector<Value> elements) {
  Value list = Object<std::vector<Value>>(Kind::kList, std::move(elements));
  for (const Value& element : list.elements()) list.AccountFor(element);
  return WithinDepth(std::move(list));
}

Value Value::Map(std::vector<Entry> entries) {
  for (const Entry& entry : entries) {
    if (!IsKey(entry.key)) return Failure("a map cannot have the key " + Describe(entry.key));
  }
  std::ranges::stable_sort(entries, KeyBefore, &Entry::key);
  const auto same_key = [](const Entry& a, const Entry& b) { return Equal(a.key, b.key); };
  entries.erase(entries.begin(), std::unique(entries.rbegin(), entries.rend(), same_key).base());

  Value map = Object<std::vector<Entry>>(Kind::kMap, std::move(entries));
  for (const Entry& entry : map.entries()) {
    map.AccountFor(entry.key);
    map.AccountFor(entry.value);
  }
  return WithinDepth(std::move(map));
}

const Value* Value::Find(const Value& key) const {
  if (!IsKey(key)) return nullptr;
  const auto found = std::ranges::lower_bound(entries(), key, KeyBefore, &Entry::key);
  return found != entries().end() && Equal(found->key, key) ? &found->value : nullptr;
}

Value Value::WithEmptyDefault() const {
  Value map = *this;
  map.bits_ = 1;
  return map;
}

bool Equal(const Value& a, const Value& b) {
  if (IsNumber(a)) return Compare(a, b) == std::partial_ordering::equivalent;
  if (a.kind() != b.kind()) return false;
  switch (a.kind()) {
    case Kind::kNull:
    case Kind::kDevice:
      return true;
    case Kind::kBool:
    case Kind::kDuration:
    case Kind::kTimestamp:
      return Compare(a, b) == std::partial_ordering::equivalent;
    case Kind::kList:
      return std::ranges::equal(a.elements(), b.elements(), Equal);
    case Kind::kMap:
      return std::ranges::equal(a.entries(), b.entries(), [](const Entry& x, const Entry& y) {
        return Equal(x.key, y.key) && Equal(x.value, y.value);
      });
    case Kind::kOptional:
      if (a.content() == nullptr || b.content() == nullptr) return a.content() == b.content();
      return Equal(*a.content(), *b.content());
    case Kind::kQuantity:
      return a.object<Decimal>().Compare(b.object<Decimal>()) == 0;
    case Kind::kRegex:
    case Kind::kError:
      return false;
    default:
      return a.text() == b.text();
  }
}

std::optional<std::partial_ordering> Compare(const Value& a, const Value& b) {
  if (IsNumber(a) && IsNumber(b)) {
    if (a.is(Kind::kDouble) || b.is(Kind::kDouble)) return RealNumber(a) <=> RealNumber(b);
    return WholeNumber(a) <=> WholeNumber(b);
  }
  if (a.kind() != b.kind() || !IsOrdered(a.kind())) return std::nullopt;
  if (a.is(Kind::kString) || a.is(Kind::kBytes)) return a.text() <=> b.text();
  if (a.is(Kind::kTimestamp)) return a.object<PreciseTime>() <=> b.object<PreciseTime>();
  return a.integer() <=> b.integer();
}

std::string Describe(const Value& value) {
  switch (value.kind()) {
    case Kind::kBool:
      return value.truth() ? "true" : "false";
    case Kind::kInt:
      return std::to_string(value.integer());
    case Kind::kUint:
      return std::to_string(value.natural());
    case Kind::kDouble:
      return SpellDouble(value.real());
    case Kind::kString:
      return Excerpt(value.text());
    default:
      return std::string(KindName(value.kind()));
  }
}

}  // namespace berth::cel
