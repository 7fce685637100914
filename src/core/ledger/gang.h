#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/ledger/records.h"
#include "core/ledger/tally.h"
#include "k8s/api/scheduling.h"
#include "model/workload/membership.h"

namespace berth::core {

// Waiting pods of one gang that are interchangeable.
struct Batch {
  struct Key {
    uint64_t shape = 0;
    int32_t task_priority = 0;
    workload::Position position;
    // The pod's name, if it is solo.
    std::string solo;

    auto operator<=>(const Key&) const = default;
  };

  std::set<Pod*, PodsByName> pods;
  // Why one of them was last refused as an elastic member, and in which pass over the line.
  std::optional<Refusal> refusal;
  uint64_t refused_in = 0;
};

inline Batch::Key BatchKeyOf(const Pod& pod) {
  return {.shape = pod.shape->serial,
          .task_priority = pod.traits.task_priority,
          .position = pod.position,
          .solo = pod.solo ? pod.name() : std::string()};
}

// Pods that are placed together or not at all.
using Unit = std::vector<Pod*>;

// How often a gang has been evicted: in all, and on some of the grounds.
struct Evictions {
  int32_t all = 0;
  int32_t rebalanced = 0;
  int32_t yielded = 0;
  int32_t moved = 0;

  bool operator==(const Evictions&) const = default;
};

// Pods that are scheduled as one: those of a group, or a pod alone.
struct Gang {
  workload::GangKey key;
  // Null unless a PodGroup of either kind stands for it.
  std::unique_ptr<api::PodGroup> object;
  // The minimum in force: of one pod at least, and without task minimums that minMember does not cover.
  api::PodGroupSpec spec = {.min_member = 1};
  Queue* queue = nullptr;
  // Whom it is counted to.
  std::string user;
  int32_t priority = 0;
  // By the PriorityClass of its PodGroup.
  bool never_preempts = false;
  Instant created;

  std::set<Pod*, PodsByName> members;
  // The members that wait and that nothing keeps from being placed. Assuming one in a trial leaves it here.
  std::map<Batch::Key, Batch> waiting;

  // Succeeded pods, and assigned ones that are not terminating.
  Tally tally;
  // How many are assigned and not terminating, and their nominal use.
  int32_t live = 0;
  Totals used;
  // Their accelerators in thousandths. Then the same two without those that are only nominated.
  int64_t gpus = 0;
  int32_t running = 0;
  int64_t running_gpus = 0;
  Evictions evictions;
  // The nodes that are kept for its next start, to which its pods go first.
  std::vector<NodeId> kept;

  Amounts min_resources;
  // While it is, the unused part of min_resources is promised to it.
  bool admitted = false;
  // While it is below its minimum and waits for pods to be made: what it would use if whole. The rest is promised too.
  Amounts whole_use;
  Amounts promised;
  // What its queue is taken to want for pods that do not exist yet.
  Amounts expected;

  // The units for which room is held.
  std::vector<Unit> nominated;

  // "namespace/name".
  [[nodiscard]] std::string name() const { return api::KeyOf(key.ns, key.name); }
  [[nodiscard]] bool whole() const { return tally.Met(spec); }
  [[nodiscard]] bool needs_admission() const { return !admitted && live == 0 && !min_resources.empty(); }
  [[nodiscard]] bool MayEvict() const {
    return !never_preempts && std::ranges::none_of(waiting, [](const auto& entry) {
      return (*entry.second.pods.begin())->shape->key.never_preempts;
    });
  }
  [[nodiscard]] Asker AskerFor(const Shape& shape, bool later) const {
    return {.queue = queue, .promised = &promised, .pinned = shape.key.pinned, .later = later};
  }
};

}  // namespace berth::core
