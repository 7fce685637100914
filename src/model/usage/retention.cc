#include "model/usage/retention.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace berth::usage {
namespace {

// What the record kept only for its successor to begin from.
std::optional<Record> WithoutHandover(const Record& record, const Record& next) {
  const bool repeated = record.days.contains(DateOf(record.until)) && next.days.contains(DateOf(record.until));
  if (!repeated && record.unfinished.empty()) return std::nullopt;
  Record tidy = record;
  tidy.unfinished.clear();
  if (repeated) tidy.days.erase(DateOf(record.until));
  return tidy;
}

bool NamesUsers(const Record& record) {
  // Folding leaves no name at all, so one row a day tells.
  return std::ranges::any_of(record.days, [](const auto& entry) {
    const auto& usage = entry.second.usage;
    return !usage.empty() && (usage.begin()->first.user != kOthers || usage.rbegin()->first.user != kOthers);
  });
}

Record WithoutUsers(Record record) {
  for (auto& [date, day] : record.days) {
    for (const auto& [payer, time] : std::exchange(day.usage, {})) {
      const std::string queue = day.fair_shares.contains(payer.queue) ? payer.queue : std::string(kOthers);
      AddTime(day.usage[{.queue = queue, .user = std::string(kOthers), .model = payer.model}], time);
    }
  }
  return record;
}

// If the sizes add up to more than `bound`: the oldest record that can shrink, of the largest namespace with one.
template <typename Size, typename CanShrink>
const Record* Excess(const Records& records, size_t bound, Size size, CanShrink can_shrink) {
  size_t total = 0;
  size_t largest = 0;
  const Record* chosen = nullptr;
  for (const auto& [ns, series] : records) {
    size_t own = 0;
    const Record* oldest = nullptr;
    for (const auto& [number, record] : series) {
      own += size(record);
      if (oldest == nullptr && number != series.rbegin()->first && can_shrink(record)) oldest = &record;
    }
    total += own;
    if (oldest != nullptr && own > largest) {
      largest = own;
      chosen = oldest;
    }
  }
  return total > bound ? chosen : nullptr;
}

}  // namespace

std::optional<Trimming> NextTrimming(const Records& records, Instant now, Bounds bounds) {
  for (const auto& [ns, series] : records) {
    for (auto each = series.begin(); each != series.end(); ++each) {
      const Record& record = each->second;
      const auto next = std::next(each);
      const bool empty = next != series.end() && record.days.empty() && record.finished.empty();
      if (empty || record.until < now - kRetention) return Trimming{.record = record, .remove = true};
      if (next == series.end()) break;
      if (std::optional<Record> tidy = WithoutHandover(record, next->second))
        return Trimming{.record = *std::move(tidy)};
    }
  }
  const auto jobs = [](const Record& record) { return record.finished.size(); };
  if (const Record* record = Excess(records, bounds.jobs, jobs, [&](const Record& each) { return jobs(each) > 0; })) {
    Trimming trimming{.record = *record};
    trimming.record.finished.clear();
    return trimming;
  }
  const auto rows = [](const Record& record) { return record.rows(); };
  if (const Record* record = Excess(records, bounds.rows, rows, NamesUsers)) {
    return Trimming{.record = WithoutUsers(*record)};
  }
  return std::nullopt;
}

}  // namespace berth::usage
