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
  // Of all entries together.
  static constexpr size_t kMostNames = 20'000;
  static constexpr Duration kEntrySpan = std::chrono::minutes(1);

  struct Entry {
    // From 1.
    size_t serial = 0;
    // Of the first.
    Instant at;
    std::string reason;
    std::string message;
    bool report_only = false;
    size_t count = 0;
    // Each as "namespace/name".
    std::vector<std::string> pods;
  };

  void Add(Instant now, const core::Eviction& eviction, bool report_only);
  // The latest first.
  [[nodiscard]] const std::deque<Entry>& entries() const { return entries_; }

 private:
  std::deque<Entry> entries_;
  size_t serial_ = 0;
  size_t names_ = 0;
};

}  // namespace berth::web
