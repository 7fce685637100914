#include "scheduler/web/eviction_log.h"

#include <algorithm>

namespace berth::web {

void EvictionLog::Add(Instant now, const core::Eviction& eviction, bool report_only) {
  auto entry = std::ranges::find_if(entries_, [&](const Entry& each) {
    return now - each.at < kEntrySpan && each.report_only == report_only && each.reason == eviction.reason &&
           each.message == eviction.message;
  });
  if (entry == entries_.end()) {
    entries_.push_front({.serial = ++serial_,
                         .at = now,
                         .reason = eviction.reason,
                         .message = eviction.message,
                         .report_only = report_only});
    entry = entries_.begin();
  }
  if (++entry->count <= kMostNames) {
    entry->pods.push_back(eviction.pod.key());
    ++names_;
  }
  while (entries_.size() > kMostEntries || names_ > kMostNames) {
    names_ -= entries_.back().pods.size();
    entries_.pop_back();
  }
}

}  // namespace berth::web
