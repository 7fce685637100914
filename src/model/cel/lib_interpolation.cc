#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "base/result.h"
#include "model/cel/libraries.h"
#include "model/cel/text.h"

namespace berth::cel {
namespace {

constexpr uint64_t kMaxPrecision = 1000;

// One % clause of a template for format(), and the text that precedes it.
struct Clause {
  std::string before;
  // Zero in the last clause, which is only text.
  char verb = 0;
  int precision = 6;
};

Result<Clause> TakeClause(std::string_view& text) {
  Clause clause;
  while (true) {
    const bool last = !text.contains('%');
    clause.before += TakeUntil(text, '%');
    if (last) return clause;
    if (!text.starts_with('%')) break;
    clause.before += '%';
    text.remove_prefix(1);
  }
  if (text.starts_with('.')) {
    const std::string_view digits = text.substr(1, text.find_first_not_of("0123456789", 1) - 1);
    const std::optional<uint64_t> precision = ParseUnsigned(digits);
    if (!precision || *precision > kMaxPrecision)
      return Fail(fmt::format("a precision runs from 0 to {}", kMaxPrecision));
    clause.precision = static_cast<int>(*precision);
    text.remove_prefix(1 + digits.size());
  }
  if (text.empty() || !IsOneOf(text[0], "sdfebxXo")) return Fail("a % must be followed by one of s d f e b x X o %");
  clause.verb = text[0];
  text.remove_prefix(1);
  return clause;
}

bool VerbTakes(char verb, Kind kind) {
  const bool whole = kind == Kind::kInt || kind == Kind::kUint;
  if (verb == 's') return kind <= Kind::kMap || kind == Kind::kType;
  if (verb == 'f' || verb == 'e') return kind == Kind::kDouble || kind == Kind::kString;
  if (verb == 'b') return whole || kind == Kind::kBool;
  if (verb == 'x' || verb == 'X') return whole || kind == Kind::kString || kind == Kind::kBytes;
  return whole;
}

Value WrongKind(char verb, Kind kind) {
  return Value::Failure(fmt::format("%{} cannot format {}", verb, KindName(kind)));
}

Value WrongCount() { return Value::Failure("format() needs one value for each % clause"); }

Value CheckTemplate(const Expr& call, Meter& /*meter*/) {
  const Expr& pattern = *call.args[0];
  const Expr& list = *call.args[1];
  if (pattern.op != Op::kLiteral || list.op != Op::kList) return {};
  std::string_view rest = pattern.constant->text();
  for (size_t used = 0;; ++used) {
    const Result<Clause> clause = TakeClause(rest);
    if (!clause) return Value::Failure(clause.error().message);
    if ((clause->verb == 0) != (used == list.args.size())) return WrongCount();
    if (clause->verb == 0) return {};
    const Expr& argument = *list.args[used];
    const Kind kind = argument.type.kind;
    const bool unknown = kind == Kind::kDyn || kind == Kind::kOpen || argument.optional_entry;
    if (!unknown && !VerbTakes(clause->verb, kind)) return WrongKind(clause->verb, kind);
  }
}

// How %s shows a list or a map, and what is in them. False for what has no such spelling.
bool AppendAsLiteral(std::string& out, const Value& value) {
  if (value.is(Kind::kList)) {
    out += '[';
    for (const Value& element : value.elements()) {
      if (&element != value.elements().data()) out += ", ";
      if (!AppendAsLiteral(out, element)) return false;
    }
    out += ']';
  } else if (value.is(Kind::kMap)) {
    out += '{';
    for (const Entry& entry : value.entries()) {
      if (&entry != value.entries().data()) out += ", ";
      if (!AppendAsLiteral(out, entry.key)) return false;
      out += ':';
      if (!AppendAsLiteral(out, entry.value)) return false;
    }
    out += '}';
  } else if (value.is(Kind::kString) || value.is(Kind::kBytes)) {
    out.append(value.is(Kind::kBytes) ? "b" : "").append(Quote(value.text()));
  } else if (value.is(Kind::kDuration) || value.is(Kind::kTimestamp)) {
    out += fmt::format("{}(\"{}\")", KindName(value.kind()), Stringify(value).text());
  } else if (value.is(Kind::kDouble)) {
    out += std::isfinite(value.real()) ? fmt::format("{:.6f}", value.real()) : Quote(Describe(value));
  } else {
    out += value.is(Kind::kType) ? std::string(value.text()) : Describe(value);
  }
  // No meter could pay for more, and doubles grow thirtyfold when they are written out.
  return VerbTakes('s', value.kind()) && out.size() <= kMaxCost * kStep;
}

// Kubernetes writes these two for an American reader: 1,234.50 and 1.234500 × 10⁰³.
std::string FixedPoint(double number, int precision) {
  std::string text = fmt::format("{:.{}f}", number, precision);
  const size_t first = text.starts_with('-') ? 1 : 0;
  for (size_t at = std::min(text.find('.'), text.size()); at > first + 3;) text.insert(at -= 3, ",");
  return text;
}

std::string Scientific(double number) {
  constexpr std::array<std::string_view, 10> kRaised = {"⁰", "¹", "²", "³", "⁴", "⁵", "⁶", "⁷", "⁸", "⁹"};
  const std::string plain = fmt::format("{:.6e}", number);
  std::string_view exponent = plain;
  std::string text = std::string(TakeUntil(exponent, 'e')) + "\u202f×\u202f10";
  if (exponent.starts_with('-')) text += "⁻";
  for (const char digit : exponent.substr(1)) text += kRaised[static_cast<size_t>(digit - '0')];
  return text;
}

Value FormatReal(const Clause& clause, const Value& value) {
  const std::optional<double> number = value.is(Kind::kDouble) ? value.real() : ParseDouble(value.text());
  if (!number || (value.is(Kind::kString) && std::isfinite(*number))) return WrongKind(clause.verb, value.kind());
  if (std::isnan(*number)) return Value::String("NaN");
  if (std::isinf(*number)) return Value::String(*number > 0 ? "∞" : "-∞");
  return Value::String(clause.verb == 'f' ? FixedPoint(*number, clause.precision) : Scientific(*number));
}

Value FormatOne(const Clause& clause, const Value& value) {
  if (!VerbTakes(clause.verb, value.kind())) return WrongKind(clause.verb, value.kind());
  if (clause.verb == 'f' || clause.verb == 'e') return FormatReal(clause, value);
  std::string text;
  if (clause.verb == 's') {
    if (IsOrdered(value.kind())) return Stringify(value);
    if (!AppendAsLiteral(text, value)) return Value::Failure("%s cannot format all of this " + Describe(value));
  } else if (value.is(Kind::kString) || value.is(Kind::kBytes)) {
    for (const char c : value.text()) text += fmt::format("{:02x}", static_cast<unsigned char>(c));
    if (clause.verb == 'X') std::ranges::transform(text, text.begin(), ToUpper);
  } else {
    const std::string style = {'{', ':', clause.verb, '}'};
    text = value.is(Kind::kInt) ? fmt::format(fmt::runtime(style), value.integer())
                                : fmt::format(fmt::runtime(style), value.natural());
  }
  return Value::Text(Kind::kString, std::move(text));
}

Value Interpolate(const Call& call) {
  std::string_view rest = call[0].text();
  std::string result;
  for (size_t used = 0;; ++used) {
    const Result<Clause> clause = TakeClause(rest);
    if (!clause) return Value::Failure(clause.error().message);
    result += clause->before;
    if (clause->verb == 0) return Value::Text(Kind::kString, std::move(result));
    if (used == call[1].elements().size()) return WrongCount();
    Value piece = FormatOne(*clause, call[1].elements()[used]);
    if (piece.failed()) return piece;
    if (!call.meter.Charge(piece.weight())) return TooCostly();
    result += piece.text();
  }
}

}  // namespace

void AddInterpolation(Registry& registry) {
  registry.Add(".format(string, list<dyn>) string", Interpolate, {.prepare = CheckTemplate});
}

}  // namespace berth::cel
