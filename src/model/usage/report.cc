#include "model/usage/report.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

namespace berth::usage {
namespace {

// Thousandths of a GPU, on the days for which that was recorded.
using ShareByDay = std::map<Date, int64_t>;

// On a day without work, a queue has the share that it last had.
double FairGpuHours(const ShareByDay& shares, Date since, Date until, Instant now) {
  double hours = 0;
  for (Date date = since; date <= until && date < now; date += std::chrono::days(1)) {
    auto share = shares.upper_bound(date);
    if (share != shares.begin()) --share;
    const Duration length = std::min<Duration>(std::chrono::days(1), now - date);
    hours += static_cast<double>(share->second) * GpuSeconds(length.count()) / 3600;
  }
  return hours;
}

}  // namespace

std::vector<DayOfNamespace> DaysIn(const Records& records) {
  std::map<std::pair<Date, std::string_view>, const Record*> last;
  for (const auto& [ns, series] : records) {
    for (const auto& [number, record] : series) {
      for (const auto& [date, day] : record.days) last[{date, ns}] = &record;
    }
  }
  std::vector<DayOfNamespace> days;
  days.reserve(last.size());
  for (const auto& [key, record] : last) {
    days.push_back({.ns = record->ns,
                    .date = key.first,
                    .day = &record->days.at(key.first),
                    .until = std::min<Instant>(record->until, key.first + std::chrono::days(1))});
  }
  return days;
}

std::vector<FinishedJob> JobsIn(const Records& records) {
  std::vector<FinishedJob> jobs;
  for (const auto& [ns, series] : records) {
    for (const auto& [number, record] : series) {
      for (const Job& job : record.finished) jobs.push_back({.ns = ns, .job = &job});
    }
  }
  std::ranges::sort(jobs, {}, [](const FinishedJob& each) { return std::tie(each.job->ended, each.job->id); });
  return jobs;
}

std::vector<Row> Summarize(const Records& records, const Query& query, Instant now) {
  const std::vector<DayOfNamespace> days = DaysIn(records);
  StringMap<ShareByDay> shares;
  std::map<Row::Group, Row> rows;
  // The rows between which a queue's share is split: on each day, or else once.
  std::map<std::pair<std::string, std::optional<Date>>, std::set<Row*>> sharers;
  for (const DayOfNamespace& each : days) {
    for (const auto& [queue, share] : each.day->fair_shares) shares[queue][each.date] = share;
    if (each.date < query.since || each.date > query.until) continue;
    for (const auto& [payer, time] : each.day->usage) {
      const Row::Group group{.day = query.by_day ? FormatDate(each.date) : "",
                             .queue = query.by_queue ? payer.queue : "",
                             .ns = query.by_namespace ? each.ns : "",
                             .user = query.by_user ? payer.user : "",
                             .model = query.by_model ? payer.model : ""};
      Row& row = rows.try_emplace(group, Row{.group = group}).first->second;
      row.gpu_hours += GpuSeconds(time) / 3600;
      sharers[{payer.queue, query.by_day ? std::optional(each.date) : std::nullopt}].insert(&row);
    }
  }
  for (const auto& [key, own] : sharers) {
    const auto& [queue, date] = key;
    const ShareByDay* share = Find(shares, queue);
    if (share == nullptr || query.by_model) continue;
    const double hours =
        FairGpuHours(*share, date.value_or(std::max(query.since, days.front().date)), date.value_or(query.until), now);
    for (Row* row : own) {
      row->fair_gpu_hours = row->fair_gpu_hours.value_or(0) + (hours / static_cast<double>(own.size()));
    }
  }
  std::vector<Row> sorted;
  sorted.reserve(rows.size());
  for (auto& [group, row] : rows) sorted.push_back(std::move(row));
  return sorted;
}

}  // namespace berth::usage
