#pragma once

#include <optional>
#include <set>
#include <unordered_set>
#include <utility>

#include "core/engine/cache/part.h"

namespace berth::core {

// What protects a pod that is on a node, and whether its queue still pays for it.
class Standings : CachePart {
 public:
  explicit Standings(Cache& cache) : CachePart(cache) {}

  void Judge(Pod& pod, const workload::Traits& before);
  // Records on the pod that today's rules hold for it.
  void Stamp(Pod& pod);

  // For a pod that was let into what is reserved for another gang, on its word that it would end by then.
  void NoteBackfilled(Pod& pod, Instant leave_by);
  void ReviewBackfilled();
  [[nodiscard]] std::optional<Instant> next_overstay() const;
  // Those that have outstayed that time and still run.
  Unit Overstayers();
  [[nodiscard]] bool any_overstayer() const { return !overstayers_.empty(); }

  void NoteTerminating(Pod& pod, const Assignment& assignment);
  void ForgetTerminating(Pod& pod);
  [[nodiscard]] bool IsLost(const Pod& pod, const Node& node) const;
  void NoteLost(const Pod& pod);
  // Refreshes the pods that have been lost with their node, or found again.
  void ReviewTerminating();
  [[nodiscard]] std::optional<Instant> next_loss() const { return next_loss_; }
  // By key, the terminating pods that have longer to stop than a borrower may.
  [[nodiscard]] const StringMap<Pod*>& slow_leavers() const { return slow_leavers_; }

 private:
  std::unordered_set<Pod*> terminating_;
  StringMap<Pod*> slow_leavers_;
  std::optional<Instant> next_loss_;
  std::set<std::pair<Instant, api::Ref>> backfilled_;
  std::set<api::Ref> overstayers_;
};

}  // namespace berth::core
