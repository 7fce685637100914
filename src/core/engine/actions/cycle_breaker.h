#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/engine/gang/gang_info.h"

namespace berth::core {

// Makes evictions end. With several resources, or with reclaim and preemption together, the rules alone let gangs evict
// one another in a ring. So work that has twice been evicted from room that it won by eviction may evict no more, until
// demand has changed and a quiet time has passed. While demand is steady, each gang then evicts finitely often.
// Likewise, work that has twice borrowed again after strict reclaim pulled it back is left what it has.
class CycleBreaker {
 public:
  void Won(const GangInfo& gang, Instant now);
  void Evicted(const GangInfo& gang, Instant now);
  void PulledBack(const Pod& pod, Instant now);
  // A pod has ended by itself, or a group or queue has come, gone or changed.
  void DemandChanged() { ++demand_; }
  // Forgets what has lapsed. Returns `now` if a bar has, or else when the next will if only time stands in the way.
  std::optional<Instant> Expire(Instant now);

  // If the gang may not evict: the time before which that will not change.
  [[nodiscard]] std::optional<Instant> BarredUntil(const GangInfo& gang) const;
  [[nodiscard]] bool Spares(const Pod& pod) const;

 private:
  struct Record {
    bool holds_won_room = false;
    int32_t losses = 0;
    Instant last;
    uint64_t demand = 0;
  };

  StringMap<Record> records_;
  uint64_t demand_ = 0;
};

}  // namespace berth::core
