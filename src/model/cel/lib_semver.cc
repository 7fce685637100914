#include <algorithm>
#include <string>

#include "model/cel/libraries.h"
#include "model/cel/text.h"

namespace berth::cel {
namespace {

bool IsNumeric(std::string_view part) { return std::ranges::all_of(part, IsDigit); }

bool IsVersionNumber(std::string_view part) { return ParseUnsigned(part) && (part.size() == 1 || part[0] != '0'); }

bool IsBuildPart(std::string_view part) {
  return !part.empty() && std::ranges::all_of(part, [](char c) { return IsLetter(c) || IsDigit(c) || c == '-'; });
}

bool IsPrereleasePart(std::string_view part) { return IsNumeric(part) ? IsVersionNumber(part) : IsBuildPart(part); }

bool AllDotted(std::string_view parts, bool (*valid)(std::string_view)) {
  if (parts.empty() || parts.ends_with('.')) return false;
  while (!parts.empty()) {
    if (!valid(TakeUntil(parts, '.'))) return false;
  }
  return true;
}

// Drops a leading v and leading zeros, and fills in a missing minor and patch.
std::string Normalized(std::string_view text) {
  if (text.starts_with('v')) text.remove_prefix(1);
  std::vector<std::string_view> parts = Split(text, ".", 3);
  if (parts.size() < 3 && parts.back().find_first_of("+-") != std::string_view::npos) return std::string(text);
  parts.resize(3, "0");
  std::string result;
  for (std::string_view part : parts) {
    while (part.size() > 1 && part[0] == '0' && IsDigit(part[1])) part.remove_prefix(1);
    result.append(part).append(".");
  }
  result.pop_back();
  return result;
}

Value ToSemver(const Call& call) {
  return call.size() > 1 && call[1].truth() ? SemverFrom(Normalized(call[0].text())) : SemverFrom(call[0].text());
}

// Numbers come before words, and have no leading zeros, so the longer is the greater.
std::strong_ordering ComparePart(std::string_view a, std::string_view b) {
  if (IsNumeric(a) != IsNumeric(b)) return IsNumeric(b) <=> IsNumeric(a);
  if (IsNumeric(a) && a.size() != b.size()) return a.size() <=> b.size();
  return a <=> b;
}

std::strong_ordering CompareDotted(std::string_view a, std::string_view b) {
  while (!a.empty() && !b.empty()) {
    if (const auto order = ComparePart(TakeUntil(a, '.'), TakeUntil(b, '.')); order != 0) return order;
  }
  return a.size() <=> b.size();
}

int64_t VersionOrder(const Call& call) {
  std::string_view a = call[0].text();
  std::string_view b = call[1].text();
  std::strong_ordering order = CompareDotted(TakeUntil(a, '-'), TakeUntil(b, '-'));
  // What is left is the prerelease, and a release comes after all of its prereleases.
  if (order == 0) order = a.empty() || b.empty() ? a.empty() <=> b.empty() : CompareDotted(a, b);
  if (order == 0) return 0;
  return order < 0 ? -1 : 1;
}

template <size_t kIndex>
Value VersionNumber(const Call& call) {
  std::string_view text = call[0].text();
  return Value::Int(static_cast<int64_t>(ParseUnsigned(Split(TakeUntil(text, '-'), ".")[kIndex]).value_or(0)));
}

}  // namespace

// The value's text leaves out the build metadata, which no comparison sees.
Value SemverFrom(std::string_view text) {
  std::string_view build = text;
  const std::string_view version = TakeUntil(build, '+');
  std::string_view prerelease = version;
  const std::string_view numbers = TakeUntil(prerelease, '-');
  const bool valid = std::ranges::count(numbers, '.') == 2 && AllDotted(numbers, IsVersionNumber) &&
                     (numbers == version || AllDotted(prerelease, IsPrereleasePart)) &&
                     (version == text || AllDotted(build, IsBuildPart));
  if (!valid) return Value::Failure(Excerpt(text) + " is not a semantic version, such as 1.2.0");
  return Value::Text(Kind::kSemver, std::string(version));
}

void AddSemver(Registry& registry) {
  const Function is_semver = [](const Call& call) { return Value::Bool(!ToSemver(call).failed()); };
  registry.Add("semver(string) semver", ToSemver);
  registry.Add("semver(string, bool) semver", ToSemver);
  registry.Add("isSemver(string) bool", is_semver);
  registry.Add("isSemver(string, bool) bool", is_semver);
  registry.Add(".major(semver) int", VersionNumber<0>);
  registry.Add(".minor(semver) int", VersionNumber<1>);
  registry.Add(".patch(semver) int", VersionNumber<2>);
  registry.Add(".compareTo(semver, semver) int", [](const Call& call) { return Value::Int(VersionOrder(call)); });
  registry.Add(".isGreaterThan(semver, semver) bool",
               [](const Call& call) { return Value::Bool(VersionOrder(call) > 0); });
  registry.Add(".isLessThan(semver, semver) bool",
               [](const Call& call) { return Value::Bool(VersionOrder(call) < 0); });
}

}  // namespace berth::cel
