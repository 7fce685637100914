#include "scheduler/web/weeks.h"

#include "model/usage/report.h"

namespace berth::web {

Weeks WeeksIn(const usage::Records& records, Instant now) {
  using std::chrono::days;
  const usage::Date today = usage::DateOf(now);
  const usage::Date last = today - (std::chrono::weekday(today) - std::chrono::Monday);
  Weeks weeks;
  for (usage::Date monday = last - days(7 * (Weeks::kMost - 1)); monday <= last; monday += days(7)) {
    const std::vector<usage::Row> rows =
        usage::Summarize(records, {.since = monday, .until = monday + days(6), .by_queue = true}, now);
    if (rows.empty() && weeks.mondays.empty()) continue;
    weeks.mondays.push_back(monday);
    for (const usage::Row& row : rows) {
      std::vector<Weeks::Use>& uses = weeks.queues[row.group.queue];
      uses.resize(weeks.mondays.size());
      uses.back() = {.gpu_hours = row.gpu_hours, .fair_gpu_hours = row.fair_gpu_hours};
    }
  }
  for (auto& [queue, uses] : weeks.queues) uses.resize(weeks.mondays.size());
  return weeks;
}

}  // namespace berth::web
