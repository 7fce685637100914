#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/string_map.h"
#include "tools/why/snapshot.h"

namespace berth::inspect {

// What follows an engine's next step if nothing else changes: the evictions that wait for a warning to run out or for a
// gang to have waited long enough, and where moved pods start again.
class LookAhead {
 public:
  struct Later {
    core::Eviction eviction;
    Instant by;
  };

  explicit LookAhead(const Snapshot& snapshot);

  // `steps` are what Rehearse gave at `now`. The engine is left in the future.
  void Play(core::Engine& engine, const std::vector<core::Effects>& steps, Instant now);

  // Both are by the pod's key.
  [[nodiscard]] const StringMap<Later>& later() const { return later_; }
  [[nodiscard]] const StringMap<std::string>& new_nodes() const { return new_nodes_; }

 private:
  std::vector<core::Eviction> Note(const std::vector<core::Effects>& steps, Instant at, bool is_later);
  void CarryOut(core::Engine& engine, std::vector<core::Eviction> evictions, Instant at);

  // When something may be due.
  std::set<Instant> times_;
  std::set<std::string> warned_;
  std::set<std::string> moved_;
  StringMap<Later> later_;
  StringMap<std::string> new_nodes_;
};

}  // namespace berth::inspect
