#include <array>
#include <charconv>
#include <string>

#include "base/precise_time.h"
#include "model/cel/libraries.h"
#include "model/cel/text.h"

namespace berth::cel {
namespace {

constexpr double kTwoTo63 = 0x1p63;
constexpr double kTwoTo64 = 0x1p64;

Value CannotConvert(const Value& value, std::string_view target) {
  return Value::Failure(Describe(value) + " cannot be converted to " + std::string(target));
}

Value ToInt(const Call& call) {
  const Value& value = call[0];
  if (value.is(Kind::kInt) || value.is(Kind::kDuration)) return Value::Int(value.integer());
  if (value.is(Kind::kTimestamp)) return Value::Int(value.object<PreciseTime>().seconds.time_since_epoch().count());
  if (value.is(Kind::kUint) && value.natural() <= INT64_MAX) return Value::Int(value.integer());
  if (value.is(Kind::kDouble) && value.real() > -kTwoTo63 && value.real() < kTwoTo63) {
    return Value::Int(static_cast<int64_t>(value.real()));
  }
  if (value.is(Kind::kString)) {
    const bool negative = value.text().starts_with('-');
    const std::optional<uint64_t> size =
        ParseUnsigned(value.text().substr(negative || value.text().starts_with('+') ? 1 : 0));
    if (size && *size <= uint64_t{INT64_MAX} + (negative ? 1 : 0)) {
      return Value::Int(static_cast<int64_t>(negative ? -*size : *size));
    }
  }
  return CannotConvert(value, "int");
}

Value ToUint(const Call& call) {
  const Value& value = call[0];
  if (value.is(Kind::kUint) || (value.is(Kind::kInt) && value.integer() >= 0)) return Value::Uint(value.natural());
  if (value.is(Kind::kDouble) && value.real() >= 0 && value.real() < kTwoTo64) {
    return Value::Uint(static_cast<uint64_t>(value.real()));
  }
  const std::optional<uint64_t> parsed = value.is(Kind::kString) ? ParseUnsigned(value.text()) : std::nullopt;
  return parsed ? Value::Uint(*parsed) : CannotConvert(value, "uint");
}

Value ToDouble(const Call& call) {
  const Value& value = call[0];
  if (value.is(Kind::kDouble)) return value;
  if (value.is(Kind::kInt)) return Value::Double(static_cast<double>(value.integer()));
  if (value.is(Kind::kUint)) return Value::Double(static_cast<double>(value.natural()));
  const std::optional<double> parsed = ParseDouble(value.text());
  return parsed ? Value::Double(*parsed) : CannotConvert(value, "double");
}

Value ToBool(const Call& call) {
  if (call[0].is(Kind::kBool)) return call[0];
  const std::string_view text = call[0].text();
  if (text == "1" || text == "t" || text == "T" || text == "true" || text == "True" || text == "TRUE")
    return Value::Bool(true);
  if (text == "0" || text == "f" || text == "F" || text == "false" || text == "False" || text == "FALSE")
    return Value::Bool(false);
  return CannotConvert(call[0], "bool");
}

Value ToBytes(const Call& call) { return Value::Text(Kind::kBytes, std::string(call[0].text())); }

Value TypeOfValue(const Call& call) { return Value::Text(Kind::kType, std::string(KindName(call[0].kind()))); }

std::string SpellSeconds(int64_t nanos) {
  std::array<char, 48> buffer{};
  const double seconds = static_cast<double>(nanos) / 1e9;
  return std::string(buffer.begin(),
                     std::to_chars(buffer.begin(), buffer.end(), seconds, std::chars_format::fixed).ptr) +
         "s";
}

}  // namespace

Value Stringify(const Value& value) {
  switch (value.kind()) {
    case Kind::kString:
      return value;
    case Kind::kBytes:
      return IsUtf8(value.text()) ? Value::String(value.text()) : Value::Failure("the bytes are not valid UTF-8");
    case Kind::kDuration:
      return Value::String(SpellSeconds(value.integer()));
    case Kind::kTimestamp:
      return Value::String(FormatPreciseTime(value.object<PreciseTime>()));
    default:
      return Value::String(Describe(value));
  }
}

void AddConversions(Registry& registry) {
  constexpr Traits kConversion = {.conversion = true};
  constexpr std::array kNumeric = {Kind::kInt, Kind::kUint, Kind::kDouble, Kind::kString};
  registry.AddEach("int($) int", kNumeric, ToInt, kConversion);
  registry.AddEach("int($) int", std::array{Kind::kDuration, Kind::kTimestamp}, ToInt, kConversion);
  registry.AddEach("uint($) uint", kNumeric, ToUint, kConversion);
  registry.AddEach("double($) double", kNumeric, ToDouble, kConversion);
  registry.AddEach("bool($) bool", std::array{Kind::kBool, Kind::kString}, ToBool, kConversion);
  registry.AddEach("bytes($) bytes", std::array{Kind::kBytes, Kind::kString}, ToBytes, kConversion);
  registry.AddEach("string($) string", kOrderedKinds, [](const Call& call) { return Stringify(call[0]); }, kConversion);
  registry.Add("dyn(A) dyn", [](const Call& call) { return call[0]; }, {.shallow = true, .conversion = true});
  registry.Add("type(A) type", TypeOfValue, {.shallow = true});
}

}  // namespace berth::cel
