#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "model/cel/libraries.h"
#include "model/cel/text.h"

namespace berth::cel {
namespace {

Value OutOfRange(int64_t index) { return Value::Failure("the index " + std::to_string(index) + " is out of range"); }

int64_t Length(std::string_view text) { return static_cast<int64_t>(CountCodePoints(text)); }

// A search for the second argument may compare all of it at each place in the first.
bool ChargeSearch(const Call& call) { return call.meter.Charge(call[0].weight() * call[1].weight() / 16); }

// A count that is absent or negative sets no limit.
size_t CountArgument(const Call& call, size_t index) {
  return index < call.size() && call[index].integer() >= 0 ? call[index].natural() : SIZE_MAX;
}

Value Contains(const Call& call) {
  return ChargeSearch(call) ? Value::Bool(call[0].text().contains(call[1].text())) : TooCostly();
}

Value StartsWith(const Call& call) { return Value::Bool(call[0].text().starts_with(call[1].text())); }

Value EndsWith(const Call& call) { return Value::Bool(call[0].text().ends_with(call[1].text())); }

Value CharAt(const Call& call) {
  std::string_view text = call[0].text();
  if (call[1].integer() < 0 || call[1].integer() > Length(text)) return OutOfRange(call[1].integer());
  text.remove_prefix(OffsetOfCodePoint(text, call[1].natural()));
  return Value::String(text.substr(0, OffsetOfCodePoint(text, 1)));
}

template <bool kLast>
Value IndexInString(const Call& call) {
  if (!ChargeSearch(call)) return TooCostly();
  const std::string_view text = call[0].text();
  const std::string_view wanted = call[1].text();
  int64_t from = kLast ? Length(text) : 0;
  if (call.size() > 2) from = call[2].integer();
  if (wanted.empty()) return Value::Int(from);
  if (from < 0) return OutOfRange(from);
  if (call.size() > 2 && from >= Length(text)) return Value::Int(-1);
  const size_t start = OffsetOfCodePoint(text, static_cast<size_t>(from));
  const size_t found = kLast ? text.rfind(wanted, start) : text.find(wanted, start);
  return Value::Int(found == std::string_view::npos ? -1 : Length(text.substr(0, found)));
}

template <char (*kMap)(char)>
Value MapAscii(const Call& call) {
  std::string text(call[0].text());
  std::ranges::transform(text, text.begin(), kMap);
  return Value::Text(Kind::kString, std::move(text));
}

Value Replace(const Call& call) {
  if (!ChargeSearch(call)) return TooCostly();
  std::string_view rest = call[0].text();
  const std::string_view old = call[1].text();
  std::string result;
  for (size_t left = CountArgument(call, 3); left > 0; --left) {
    const size_t found = rest.find(old);
    if (found == std::string_view::npos) break;
    if (!call.meter.Charge(call[2].weight())) return TooCostly();
    result.append(rest.substr(0, found)).append(call[2].text());
    rest.remove_prefix(found + old.size());
    if (!old.empty()) continue;
    // The empty string is found before each code point, and at the end.
    if (rest.empty()) break;
    const size_t step = OffsetOfCodePoint(rest, 1);
    result.append(rest.substr(0, step));
    rest.remove_prefix(step);
  }
  return Value::Text(Kind::kString, std::move(result.append(rest)));
}

Value SplitString(const Call& call) {
  if (!ChargeSearch(call)) return TooCostly();
  std::string_view rest = call[0].text();
  const std::string_view separator = call[1].text();
  std::vector<Value> pieces;
  for (size_t left = CountArgument(call, 2); left > 0; --left) {
    if (separator.empty() && rest.empty()) break;
    if (!call.meter.Charge(2 * kStep)) return TooCostly();
    size_t end = separator.empty() ? OffsetOfCodePoint(rest, 1) : rest.find(separator);
    if (left == 1) end = std::string_view::npos;
    pieces.push_back(Value::String(rest.substr(0, end)));
    if (end == std::string_view::npos) break;
    rest.remove_prefix(end + separator.size());
  }
  return Value::List(std::move(pieces));
}

Value Substring(const Call& call) {
  const std::string_view text = call[0].text();
  const int64_t length = Length(text);
  const int64_t start = call[1].integer();
  const int64_t end = call.size() > 2 ? call[2].integer() : length;
  if (start < 0 || start > length) return OutOfRange(start);
  if (end < start || end > length) return OutOfRange(end);
  const std::string_view head = text.substr(0, OffsetOfCodePoint(text, static_cast<size_t>(end)));
  return Value::String(head.substr(OffsetOfCodePoint(head, static_cast<size_t>(start))));
}

// The length of the Unicode white space character at one end of `text`, or zero.
size_t BlankLength(std::string_view text, bool at_end) {
  static constexpr auto kBlanks = std::to_array<std::string_view>({
      " ",      "\t",     "\n",     "\v",     "\f",     "\r",     "\u0085", "\u00a0", "\u1680",
      "\u2000", "\u2001", "\u2002", "\u2003", "\u2004", "\u2005", "\u2006", "\u2007", "\u2008",
      "\u2009", "\u200a", "\u2028", "\u2029", "\u202f", "\u205f", "\u3000",
  });
  for (const std::string_view blank : kBlanks) {
    if (at_end ? text.ends_with(blank) : text.starts_with(blank)) return blank.size();
  }
  return 0;
}

Value Trim(const Call& call) {
  std::string_view text = call[0].text();
  while (const size_t length = BlankLength(text, /*at_end=*/false)) text.remove_prefix(length);
  while (const size_t length = BlankLength(text, /*at_end=*/true)) text.remove_suffix(length);
  return Value::String(text);
}

Value JoinStrings(const Call& call) {
  const std::vector<Value>& pieces = call[0].elements();
  const std::string_view separator = call.size() > 1 ? call[1].text() : "";
  if (!call.meter.Charge(pieces.size() * separator.size())) return TooCostly();
  std::string result;
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (!pieces[i].is(Kind::kString))
      return Value::Failure("cannot join " + Describe(pieces[i]) + ", which is no string");
    result.append(i == 0 ? "" : separator).append(pieces[i].text());
  }
  return Value::Text(Kind::kString, std::move(result));
}

}  // namespace

void AddStrings(Registry& registry) {
  registry.Add(".contains(string, string) bool", Contains);
  registry.Add(".startsWith(string, string) bool", StartsWith);
  registry.Add(".endsWith(string, string) bool", EndsWith);
  registry.Add(".charAt(string, int) string", CharAt);
  registry.Add(".indexOf(string, string) int", IndexInString<false>);
  registry.Add(".indexOf(string, string, int) int", IndexInString<false>);
  registry.Add(".lastIndexOf(string, string) int", IndexInString<true>);
  registry.Add(".lastIndexOf(string, string, int) int", IndexInString<true>);
  registry.Add(".lowerAscii(string) string", MapAscii<ToLower>);
  registry.Add(".upperAscii(string) string", MapAscii<ToUpper>);
  registry.Add(".replace(string, string, string) string", Replace);
  registry.Add(".replace(string, string, string, int) string", Replace);
  registry.Add(".split(string, string) list<string>", SplitString);
  registry.Add(".split(string, string, int) list<string>", SplitString);
  registry.Add(".substring(string, int) string", Substring);
  registry.Add(".substring(string, int, int) string", Substring);
  registry.Add(".trim(string) string", Trim);
  registry.Add(".join(list<string>) string", JoinStrings);
  registry.Add(".join(list<string>, string) string", JoinStrings);
  registry.Add("strings.quote(string) string", [](const Call& call) { return Value::String(Quote(call[0].text())); });
}

}  // namespace berth::cel
