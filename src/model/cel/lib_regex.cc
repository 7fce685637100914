#include <re2/re2.h>

#include <algorithm>
#include <string>
#include <utility>

#include "model/cel/libraries.h"
#include "model/cel/text.h"

namespace berth::cel {
namespace {

// RE2 fills whatever memory it is allowed with cached states, so only a pattern that needs more gets more.
constexpr int64_t kSmallRegexBytes = int64_t{128} << 10;
constexpr int64_t kMaxRegexBytes = int64_t{2} << 20;
// Parsing \pL and its like takes as long as a pattern of hundreds of bytes.
constexpr uint64_t kUnicodeClassTicks = 1000 * kStep;

uint64_t CountUnicodeClasses(std::string_view pattern) {
  uint64_t count = 0;
  for (size_t i = 1; i < pattern.size(); ++i) count += pattern[i - 1] == '\\' && ToLower(pattern[i]) == 'p' ? 1 : 0;
  return count;
}

Value RegexWithin(int64_t bytes, std::string_view pattern) {
  RE2::Options options;
  options.set_log_errors(false);
  options.set_max_mem(bytes);
  return Value::Object<RE2>(Kind::kRegex, std::string(pattern), options);
}

bool IsTooLarge(const Value& regex) { return regex.object<RE2>().error_code() == RE2::ErrorPatternTooLarge; }

Value CompileRegex(std::string_view pattern, Meter& meter) {
  if (!meter.Charge(((pattern.size() + 10) * kStep) + (CountUnicodeClasses(pattern) * kUnicodeClassTicks)))
    return TooCostly();
  Value compiled = RegexWithin(kSmallRegexBytes, pattern);
  if (IsTooLarge(compiled)) compiled = RegexWithin(kMaxRegexBytes, pattern);
  const RE2& regex = compiled.object<RE2>();
  if (regex.ok()) return meter.Charge(static_cast<uint64_t>(regex.ProgramSize()) * 2 * kStep) ? compiled : TooCostly();
  // It was built up to the limit before it was refused.
  if (IsTooLarge(compiled)) meter.Charge(kMaxRegexBytes);
  const std::string cause = regex.error().substr(0, regex.error().find(':'));
  return Value::Failure(Excerpt(pattern) + " is not a valid regular expression: " + cause);
}

Value PrecompileRegex(const Expr& call, Meter& meter) {
  const std::optional<Value>& pattern = call.args[1]->constant;
  return pattern && pattern->is(Kind::kString) ? CompileRegex(pattern->text(), meter) : Value();
}

Value RegexOf(const Call& call) {
  return call.prepared.is(Kind::kRegex) ? call.prepared : CompileRegex(call[1].text(), call.meter);
}

// At worst a search tries every state at every byte.
bool ChargeScan(const Call& call, const RE2& regex, size_t bytes) {
  return call.meter.Charge((bytes + 1) * (1 + (static_cast<uint64_t>(regex.ProgramSize()) / 8)));
}

Value MatchesRegex(const Call& call) {
  Value compiled = RegexOf(call);
  if (compiled.failed()) return compiled;
  const std::string_view text = call[0].text();
  if (!ChargeScan(call, compiled.object<RE2>(), text.size())) return TooCostly();
  return Value::Bool(RE2::PartialMatch({text.data(), text.size()}, compiled.object<RE2>()));
}

// A list of the first `most` matches.
Value FindMatches(const Call& call, size_t most) {
  Value compiled = RegexOf(call);
  if (compiled.failed()) return compiled;
  const RE2& regex = compiled.object<RE2>();
  const std::string_view text = call[0].text();
  std::vector<Value> matches;
  size_t previous_end = SIZE_MAX;
  for (size_t from = 0; from <= text.size() && matches.size() < most;) {
    if (!call.meter.Charge(kStep) || !ChargeScan(call, regex, text.size() - from)) return TooCostly();
    re2::StringPiece match;
    if (!regex.Match({text.data(), text.size()}, from, text.size(), RE2::UNANCHORED, &match, 1)) break;
    const size_t end = static_cast<size_t>(match.data() - text.data()) + match.size();
    // An empty match right after another match does not count.
    if (end != previous_end) matches.push_back(Value::String({match.data(), match.size()}));
    previous_end = end;
    from = end > from ? end : from + std::max<size_t>(OffsetOfCodePoint(text.substr(from), 1), 1);
  }
  return Value::List(std::move(matches));
}

Value FindFirst(const Call& call) {
  Value matches = FindMatches(call, 1);
  if (matches.failed()) return matches;
  return matches.elements().empty() ? Value::String("") : matches.elements()[0];
}

Value FindAll(const Call& call) {
  return FindMatches(call, call.size() > 2 && call[2].integer() >= 0 ? call[2].natural() : SIZE_MAX);
}

}  // namespace

void AddRegex(Registry& registry) {
  constexpr Traits kPrecompiled = {.prepare = PrecompileRegex};
  registry.Add("matches(string, string) bool", MatchesRegex, kPrecompiled);
  registry.Add(".matches(string, string) bool", MatchesRegex, kPrecompiled);
  registry.Add(".find(string, string) string", FindFirst, kPrecompiled);
  registry.Add(".findAll(string, string) list<string>", FindAll, kPrecompiled);
  registry.Add(".findAll(string, string, int) list<string>", FindAll, kPrecompiled);
}

}  // namespace berth::cel
