#include "k8s/api/selector_faults.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

namespace berth::api {
namespace {

constexpr size_t kLongestLabelName = 63;
constexpr size_t kLongestLabelPrefix = 253;
constexpr std::string_view kLowerAndDigits = "abcdefghijklmnopqrstuvwxyz0123456789";
constexpr std::string_view kLettersAndDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
constexpr std::string_view kLabelNameRule = "at most 63 letters, digits and inner '-', '_' or '.'";

// Made of `plain` characters, with those of `inner` allowed between its ends.
bool IsMadeOf(std::string_view text, std::string_view plain, std::string_view inner) {
  return !text.empty() && plain.contains(text.front()) && plain.contains(text.back()) &&
         std::ranges::all_of(text, [&](char c) { return plain.contains(c) || inner.contains(c); });
}

bool IsLabelName(std::string_view text) {
  return text.size() <= kLongestLabelName && IsMadeOf(text, kLettersAndDigits, "-_.");
}

bool IsLabelKey(std::string_view text) {
  const size_t slash = text.find('/');
  if (slash == std::string_view::npos) return IsLabelName(text);
  const auto is_word = [](const auto& word) { return IsMadeOf(std::string_view(word), kLowerAndDigits, "-"); };
  return slash > 0 && slash <= kLongestLabelPrefix && IsLabelName(text.substr(slash + 1)) &&
         std::ranges::all_of(std::views::split(text.substr(0, slash), '.'), is_word);
}

}  // namespace

std::optional<SelectorFault> FaultOf(const Requirement& requirement) {
  using enum Requirement::Operator;
  const auto& [key, op, values] = requirement;
  if (!IsLabelKey(key)) {
    return SelectorFault{.field = "key",
                         .cause = fmt::format("must be {}, after an optional DNS name and '/'", kLabelNameRule)};
  }
  if (op == kIn || op == kNotIn) {
    if (values.empty()) return SelectorFault{.field = "values", .cause = "must be given for In and NotIn"};
  } else if (op == kExists || op == kDoesNotExist) {
    if (!values.empty()) return SelectorFault{.field = "values", .cause = "must be empty for Exists and DoesNotExist"};
  } else {
    return SelectorFault{.field = "operator", .cause = "must be one of In, NotIn, Exists, DoesNotExist"};
  }
  for (const std::string& value : values) {
    if (value.empty() || IsLabelName(value)) continue;
    return SelectorFault{.field = "values", .cause = fmt::format("must be {}, unlike \"{}\"", kLabelNameRule, value)};
  }
  return std::nullopt;
}

}  // namespace berth::api
