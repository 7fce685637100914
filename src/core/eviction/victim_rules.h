#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "core/eviction/vacancy.h"

namespace berth::core {

// What stands against evicting a pod, the least first.
enum class Protection : uint8_t {
  kNone,
  kSlowToStop,
  // These may go only for a gang within its queue's stated share, once they have had their warning.
  kWarningOver,
  kWarned,
  kUnwarned,
};

// The cost of taking pods away. Less is better, field by field.
struct Cost {
  Protection protection = Protection::kNone;
  // How far up the tree the farthest of their queues meets the claimant's.
  int32_t distance = 0;
  int32_t priority = std::numeric_limits<int32_t>::min();
  // The pod's own, within its gang.
  int32_t pod_priority = std::numeric_limits<int32_t>::min();
  bool breaks_a_gang = false;
  // When the last of them ends, for a plan that waits.
  Instant until;
  Int128 lost_work = 0;

  Cost& operator+=(const Cost& other) {
    protection = std::max(protection, other.protection);
    pod_priority = std::max(pod_priority, other.pod_priority);
    distance = std::max(distance, other.distance);
    breaks_a_gang = breaks_a_gang || other.breaks_a_gang;
    priority = std::max(priority, other.priority);
    until = std::max(until, other.until);
    lost_work += other.lost_work;
    return *this;
  }
  auto operator<=>(const Cost&) const = default;
};

struct Candidate {
  Cost cost;
  Pod* pod = nullptr;
  // Set in VictimIndex: its node, and how many thousandths of accelerators and devices it holds.
  size_t rank = 0;
  int64_t accelerators = 0;
};

// Candidates of one queue, the least cost first. `distance` is yet to be added to that.
struct CandidateRun {
  std::shared_ptr<const std::vector<Candidate>> pods;
  int32_t distance = 0;
};

// A node on which room might be made, with no less cost than this.
struct Lead {
  Cost cost;
  size_t rank = 0;
};

// The keys of which a claimant is short on one node: surely, and at the most.
struct Shortage {
  Keys sure;
  Keys possible;
};

// Which pods a plan may take away.
class VictimRules {
 public:
  VictimRules() = default;
  VictimRules(const VictimRules&) = delete;
  VictimRules& operator=(const VictimRules&) = delete;
  virtual ~VictimRules() = default;

  // Of taking a assigned pod away, with those that must go with it. Nothing if it is no candidate.
  [[nodiscard]] virtual std::optional<Cost> CostOf(const Pod& pod) const = 0;
  // The same for a pod that has been removed, alone.
  [[nodiscard]] virtual Cost CostOfRemoved(const Vacancy::Entry& entry) const = 0;
  // Among the nodes that the pod's feasible nodes allows, which must be surveyed, all on which room could be made.
  [[nodiscard]] virtual std::vector<Lead> LeadsFor(const Pod& pod) = 0;
  // Every candidate under the queue that holds the key and could be removed for want of it, and perhaps other pods.
  [[nodiscard]] virtual std::vector<CandidateRun> HoldersUnder(const Queue& queue, ResourceId key) = 0;
  // False if Remove would surely refuse every pod, or this one.
  [[nodiscard]] virtual bool MayRemoveAny(const Shortage& shortage) const = 0;
  [[nodiscard]] virtual bool MayRemove(const Pod& pod, const Shortage& shortage) const = 0;
  // Removes a candidate and those that must go with it, for a claimant that is short of these keys, or changes nothing.
  // Unless `counted`, it overlooks how much has been taken from their queue and budgets already.
  virtual bool Remove(Pod& pod, const Keys& short_of, bool counted) = 0;
  // Whether a gang below its minimum goes whole.
  [[nodiscard]] virtual bool whole_gangs() const = 0;
};

}  // namespace berth::core
