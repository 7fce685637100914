#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/id.h"
#include "base/time.h"
#include "k8s/api/scheduling.h"
#include "model/workload/resources.h"
#include "model/workload/traits.h"

namespace berth::core {

using workload::Amount;
using workload::Amounts;
using workload::ResourceId;
using workload::ResourceNames;
using workload::Totals;

using QueueId = Id<struct QueueTag>;

// Who may submit to a queue, and what. From its annotations.
struct QueueLimits {
  // Empty allows all.
  std::vector<std::string> namespaces;
  std::optional<int32_t> max_priority;
  std::optional<Duration> max_run_time;
  std::optional<Quantity> max_gpus_per_user;
  std::optional<Quantity> monthly_gpu_hours;
  // The greatest duration stands for never.
  std::optional<Duration> yield_after;
  std::optional<bool> movable;
  workload::DefaultTraits defaults;
  // Names an annotation that cannot be read.
  std::string problem;

  bool operator==(const QueueLimits&) const = default;
};

QueueLimits LimitsOf(const api::Meta& queue);

// The accounts of a queue, each a sum of amounts.
struct Usage {
  // By pods that run or have room held for them, and by their claims.
  Totals used;
  // The part of `used` that is only nominated.
  Totals nominated;
  // The part of `used` that may not be evicted.
  Totals pinned;
  // By terminating pods, and by claims that wait to be deallocated. Not part of `used`.
  Totals leaving;
  // By waiting pods.
  Totals wanted;
  // The unused part of admitted groups' minResources.
  Totals promised;

  bool operator==(const Usage&) const = default;
};

using Account = Totals Usage::*;

// A queue that exists, or that something names. QueueTree alone changes it.
struct Queue {
  QueueId id;
  std::string name;
  // `root` and `default` exist even without an object.
  bool exists = false;
  api::Queue object;
  QueueLimits limits;

  // A queue whose parent is missing, or which is in a cycle, hangs from the root.
  Queue* parent = nullptr;
  std::vector<Queue*> children;
  int32_t depth = 0;
  // What is wrong with this queue itself.
  std::string problem;
  // It or an ancestor has a problem, so it neither evicts nor is evicted from.
  bool suspect = false;
  // Itself or the nearest ancestor whose problem leaves its ceilings unknown. Nothing starts under one.
  const Queue* broken = nullptr;
  // Itself or the nearest ancestor that is closed.
  const Queue* closed = nullptr;
  // These are its own, or else the nearest ancestor's. With the first, its jobs are taken to save their work.
  std::optional<Duration> yield_after;
  bool movable = false;
  // It has used its GPU-hours for the month. With `only_borrows`, it or an ancestor has.
  bool budget_spent = false;
  bool only_borrows = false;
  // In thousandths, what its past use leaves of its weight among borrowers.
  int32_t lean = 1000;

  Amounts capability;
  // As stated, and raised to the guarantee.
  Amounts stated;
  // What its children state, in all.
  Amounts stated_below;
  // As stated, and shrunk to what the parent or the cluster can give.
  Totals guarantee;
  // As stated, or else its share by weight.
  Totals deserved;
  // That, and its share of the GPUs that the others leave. For after QueueTree::SettleFairShares.
  Totals fair;
  // What it and its descendants use on nodes that no waiting job could use.
  Totals uncontended;

  Usage own;
  // What its terminating pods, and those of the queues below it, may take long to give up. Renewed for each round.
  Totals lingering;
  // Of itself and its descendants.
  Usage usage;
  // Its own used and promised, and for each child the greater of that child's guarantee and `committed`.
  Totals committed;
  // The same without what is promised. Kept only for a cluster that grows.
  Totals committed_use;
  // What is guaranteed to queues that are neither it nor above or below it.
  Totals guaranteed_elsewhere;

  // Whether `usage` has changed since its status was last reported.
  bool unreported = false;

  // Lower is served first. A cache, valid if `standing_known`.
  struct Standing {
    int64_t of_deserved = 0;
    int64_t of_cluster_by_weight = 0;

    auto operator<=>(const Standing&) const = default;
  };
  Standing standing;
  bool standing_known = false;
  // Its standing has been forgotten since that was last asked about.
  bool restood = false;

  [[nodiscard]] const api::QueueSpec& spec() const { return object.spec; }
  // True of itself too.
  [[nodiscard]] bool IsUnder(const Queue& ancestor) const;
};

// Queue::deserved or Queue::fair.
using Share = Totals Queue::*;

// Whether the key measures GPUs or other accelerators.
inline bool IsOfAccelerators(const ResourceNames& names, ResourceId key) {
  return names.IsAccelerator(key) || names.IsDevice(key);
}
// How many accelerators the amounts come to, which may count each under several keys.
Quantity AcceleratorsIn(const ResourceNames& names, const Amounts& amounts);

// The least that it or an ancestor allows.
std::optional<Duration> MaxRunTime(const Queue& queue);
// Each is its own, or else the nearest ancestor's. The run time is within MaxRunTime.
workload::DefaultTraits DefaultsOf(const Queue& queue);
// Its own, or else those of the nearest ancestor that has any.
const api::NodeGroupRules& NodeGroupsOf(const Queue& queue);

// The greater of what it states that it deserves and what it is guaranteed.
Quantity StatedShare(const Queue& queue, ResourceId key);
// The nearest queue, itself included, whose capability is less than the amount. Null if there is none.
const Queue* CeilingBelow(const Queue& queue, const Amount& amount);

const Queue& CommonAncestor(const Queue& a, const Queue& b);

}  // namespace berth::core
