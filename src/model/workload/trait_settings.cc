#include "model/workload/trait_settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "model/workload/annotations.h"
#include "model/workload/sharing.h"
#include "model/workload/steering.h"

namespace berth::workload {

bool ReadsAsTrue(std::string_view text) {
  constexpr std::array<std::string_view, 6> kTrue = {"1", "t", "T", "true", "True", "TRUE"};
  return std::ranges::find(kTrue, text) != kTrue.end();
}

std::vector<std::string> UnreadableTraits(const api::Meta& pod, const api::Meta* group) {
  constexpr size_t kLongestQuoted = 63;
  constexpr std::array<std::string_view, 6> kFalse = {"0", "f", "F", "false", "False", "FALSE"};
  constexpr std::string_view kNoBoolean = "true or false, and counts as false";
  std::vector<std::string> problems;
  const auto check = [&](std::string_view key, std::string_view expected, const auto& readable) {
    std::string_view text = Setting(pod, key);
    if (text.empty() && group != nullptr) text = Setting(*group, key);
    if (text.empty() || readable(text)) return;
    const std::string value = text.size() <= kLongestQuoted ? fmt::format("\"{}\"", text) : "the value";
    problems.push_back(fmt::format("{}: {} is not {}", key, value, expected));
  };
  for (const std::string_view key : {kEvictionNotice, kRunningEstimate, kCooldown})
    check(key, "a duration such as 90s or 48h, and is ignored", ReadDuration);
  for (const std::string_view key : {kMovable, kPreemptable})
    check(key, kNoBoolean,
          [&](std::string_view text) { return ReadsAsTrue(text) || std::ranges::count(kFalse, text) > 0; });
  check(kHold, kNoBoolean, [](std::string_view text) { return text == "true" || text == "false"; });
  check(kTaskPriority, "a whole number, and is ignored", ReadInt);
  return problems;
}

}  // namespace berth::workload
