#pragma once

#include <chrono>
#include <deque>
#include <string>
#include <vector>

#include "base/time.h"
#include "core/engine/effects.h"

namespace berth::web {

// The latest evictions. Those with one cause and close in time are one entry, so that a large gang hides no other.
class EvictionLog {
 public:
  static constexpr size_t kMostEntries = 200;
  static constexpr size_t kMostNames = 32;
  static constexpr Duration kEntrySpan = std::chrono::minutes(1);

  struct Entry {
    // Of the first.
    Instant at;
    std::string reason;
    std::string message;
    bool report_only = false;
    size_t count = 0;
    // The first few, each as "namespace/name".
    std::vector<std::string> pods;
  };

  void Add(Instant now, const core::Eviction& eviction, bool report_only);
  // The latest first.
  [[nodiscard]] const std::deque<Entry>& entries() const { return entries_; }

 private:
  std::deque<Entry> entries_;
};

}  // namespace berth::web
