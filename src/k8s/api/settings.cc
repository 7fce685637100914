#include "k8s/api/settings.h"

#include <fmt/format.h>

#include <algorithm>

namespace berth::api {

size_t IndexOfChoice(Json value, std::span<const std::string_view> words) {
  const std::string text = value.is_string() ? value.String() : value.Dump();
  // YAML 1.1 reads a bare `off` as a boolean.
  const auto found = std::ranges::find(words, !value.is_string() && text == "false" ? "off" : text);
  if (found == words.end()) value.Reject(fmt::format("{} is not one of {}", value.Dump(), fmt::join(words, ", ")));
  return found - words.begin();
}

int64_t ReadAtLeast(Json value, int64_t least) {
  if (value.Int() < least) value.Reject(fmt::format("must be at least {}", least));
  return value.Int();
}

Duration ReadSpan(Json value) {
  // Keeps deadlines far from overflow.
  constexpr Duration kLongestSetting = std::chrono::days(3650);
  if (value.Dump() == "0") return Duration::zero();
  if (!value.is_string()) value.Reject("must be a duration with a unit, such as 90s or 5m");
  const Result<Duration> span = ParseDuration(value.View());
  if (!span) value.Reject(span.error().message);
  if (*span > kLongestSetting) value.Reject("must be at most ten years");
  return *span;
}

Duration ReadPositiveSpan(Json value) {
  const Duration span = ReadSpan(value);
  if (span == Duration::zero()) value.Reject("must be above zero");
  return span;
}

void RejectUnknownKeys(Json map, const std::vector<std::string_view>& keys) {
  map.ForEachField([&](std::string_view name, Json value) {
    if (std::ranges::find(keys, name) != keys.end()) return;
    value.Reject(fmt::format("unknown key; the keys are {}", fmt::join(keys, ", ")));
  });
}

}  // namespace berth::api
