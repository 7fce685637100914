#include <algorithm>
#include <array>
#include <string>

#include "base/precise_time.h"
#include "model/cel/libraries.h"
#include "model/cel/text.h"

namespace berth::cel {
namespace {

constexpr size_t kMaxLabelLength = 63;
constexpr size_t kMaxSubdomainLength = 253;

bool IsLowerOrDigit(char c) { return IsDigit(c) || (c >= 'a' && c <= 'z'); }

bool IsLetterOrDigit(char c) { return IsDigit(c) || IsLetter(c); }

// Made of `plain` characters, with those of `inner` allowed between its ends.
bool IsWord(std::string_view text, bool (*plain)(char), std::string_view inner) {
  return !text.empty() && plain(text.front()) && plain(text.back()) &&
         std::ranges::all_of(text, [&](char c) { return plain(c) || IsOneOf(c, inner); });
}

bool IsDnsWord(std::string_view text) { return IsWord(text, IsLowerOrDigit, "-"); }

bool IsDns1123Label(std::string_view text) { return text.size() <= kMaxLabelLength && IsDnsWord(text); }

bool IsDns1035Label(std::string_view text) { return IsDns1123Label(text) && !IsDigit(text[0]); }

bool IsSubdomain(std::string_view text) {
  return text.size() <= kMaxSubdomainLength && std::ranges::all_of(Split(text, "."), IsDnsWord);
}

// A prefix may end in a dash, since more is to follow.
template <bool (*kIsName)(std::string_view)>
bool IsPrefix(std::string_view text) {
  if (text.size() < 2 || !text.ends_with('-')) return kIsName(text);
  return kIsName(std::string(text.substr(0, text.size() - 2)) + "a");
}

bool IsLabelValue(std::string_view text) {
  return text.empty() || (text.size() <= kMaxLabelLength && IsWord(text, IsLetterOrDigit, "-_."));
}

bool IsQualifiedName(std::string_view text) {
  if (text.contains('/') && !IsSubdomain(TakeUntil(text, '/'))) return false;
  return !text.empty() && IsLabelValue(text);
}

bool IsUuid(std::string_view text) {
  for (const size_t length : {8U, 4U, 4U, 4U, 12U}) {
    if (length != 8 && text.starts_with('-')) text.remove_prefix(1);
    if (text.size() < length || !ParseUnsigned(text.substr(0, length), 16)) return false;
    text.remove_prefix(length);
  }
  return text.empty();
}

bool IsBase64(std::string_view text) {
  if (text.empty() || text.size() % 4 != 0) return false;
  for (int i = 0; i < 2 && text.ends_with('='); ++i) text.remove_suffix(1);
  return std::ranges::all_of(text, [](char c) { return IsLetterOrDigit(c) || c == '+' || c == '/'; });
}

bool IsDate(std::string_view text) { return ParsePreciseTime(std::string(text) + "T00:00:00Z").has_value(); }

bool IsDateTime(std::string_view text) {
  std::string upper(text);
  std::ranges::transform(upper, upper.begin(), ToUpper);
  return ParsePreciseTime(upper).has_value();
}

struct NamedFormat {
  std::string_view name;
  bool (*valid)(std::string_view);
};

constexpr auto kNamedFormats = std::to_array<NamedFormat>({
    {"dns1123Label", IsDns1123Label},
    {"dns1123Subdomain", IsSubdomain},
    {"dns1035Label", IsDns1035Label},
    {"dns1123LabelPrefix", IsPrefix<IsDns1123Label>},
    {"dns1123SubdomainPrefix", IsPrefix<IsSubdomain>},
    {"dns1035LabelPrefix", IsPrefix<IsDns1035Label>},
    {"qualifiedName", IsQualifiedName},
    {"labelValue", IsLabelValue},
    {"uri", IsUrl},
    {"uuid", IsUuid},
    {"byte", IsBase64},
    {"date", IsDate},
    {"datetime", IsDateTime},
});

Value FormatByName(const Call& call) {
  const auto* format = std::ranges::find(kNamedFormats, call[0].text(), &NamedFormat::name);
  return format == kNamedFormats.end() ? Value::None()
                                       : Value::Some(Value::Text(Kind::kFormat, std::string(format->name)));
}

// All of format.uuid() and its siblings share one function, which is told at compile time which it is.
Value FormatOfCall(const Expr& call, Meter& /*meter*/) {
  return Value::Text(Kind::kFormat, call.name.substr(call.name.find('.') + 1));
}

// Empty for valid text, else a list of complaints.
Value Validate(const Call& call) {
  const auto* format = std::ranges::find(kNamedFormats, call[0].text(), &NamedFormat::name);
  if (format->valid(call[1].text())) return Value::None();
  if (!call.meter.Charge(10 * kStep)) return TooCostly();
  return Value::Some(Value::List({Value::String("not a valid " + std::string(format->name))}));
}

}  // namespace

void AddFormats(Registry& registry) {
  const Function prepared = [](const Call& call) { return call.prepared; };
  for (const NamedFormat& format : kNamedFormats) {
    registry.Add("format." + std::string(format.name) + "() format", prepared, {.prepare = FormatOfCall});
  }
  registry.Add("format.named(string) optional<format>", FormatByName);
  registry.Add(".validate(format, string) optional<list<string>>", Validate);
}

}  // namespace berth::cel
