#include "core/engine/actions/cycle_breaker.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/engine/gang/work.h"

namespace berth::core {
namespace {

constexpr int32_t kMostLosses = 2;
constexpr Duration kQuietTime = std::chrono::minutes(10);

std::string PullBacksOf(const Pod& pod) { return "pulled back " + WorkOf(GangInfo::Of(*pod.gang)); }

}  // namespace

void CycleBreaker::Won(const GangInfo& gang, Instant now) {
  Record& record = records_[WorkOf(gang)];
  record = {.holds_won_room = true, .losses = record.losses, .last = now, .demand = demand_};
}

void CycleBreaker::Evicted(const GangInfo& gang, Instant now) {
  Record* record = records_.empty() ? nullptr : Find(records_, WorkOf(gang));
  if (record != nullptr && record->holds_won_room) {
    *record = {.losses = record->losses + 1, .last = now, .demand = demand_};
  }
}

void CycleBreaker::PulledBack(const Pod& pod, Instant now) {
  const auto [entry, first] = records_.try_emplace(PullBacksOf(pod));
  Record& record = entry->second;
  if (first || record.demand != demand_) {
    record = {.demand = demand_};
  } else if (record.last < now && pod.started >= std::chrono::floor<std::chrono::seconds>(record.last)) {
    ++record.losses;
  }
  record.last = now;
}

std::optional<Instant> CycleBreaker::Expire(Instant now) {
  std::optional<Instant> next;
  std::erase_if(records_, [&](const auto& entry) {
    const bool lapsed = entry.second.demand != demand_ && entry.second.last + kQuietTime <= now;
    if (lapsed && entry.second.losses >= kMostLosses) next = now;
    return lapsed;
  });
  for (const auto& [work, record] : records_) {
    if (record.losses < kMostLosses || record.demand == demand_) continue;
    next = std::min(next.value_or(Instant::max()), record.last + kQuietTime);
  }
  return next;
}

std::optional<Instant> CycleBreaker::BarredUntil(const GangInfo& gang) const {
  const Record* record = records_.empty() ? nullptr : Find(records_, WorkOf(gang));
  return record != nullptr && record->losses >= kMostLosses ? std::optional(record->last + kQuietTime) : std::nullopt;
}

bool CycleBreaker::Spares(const Pod& pod) const {
  const Record* record = records_.empty() ? nullptr : Find(records_, PullBacksOf(pod));
  return record != nullptr && record->losses >= kMostLosses;
}

}  // namespace berth::core
