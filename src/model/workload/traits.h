#pragma once

#include <cstdint>
#include <optional>

#include "base/time.h"
#include "k8s/api/pod.h"

namespace berth::workload {

// What a pod, or its group on its behalf, says about how it may be treated.
struct Traits {
  // Stays for as long as its node does.
  bool daemon = false;
  // Never a victim: it is in kube-system, or a daemon without accelerators.
  bool essential = false;
  // It has a system priority class, which any tenant can name.
  bool critical = false;
  bool preemptable = true;
  // How long after its start it may not be evicted.
  Duration cooldown{};
  // How long before an eviction it wants to be told.
  Duration notice{};
  // Nothing if it leaves that to its queue.
  std::optional<bool> movable;
  // The longest that it is known to run.
  std::optional<Duration> run_limit;
  // Higher starts earlier within its gang.
  int32_t task_priority = 0;
  // Its owner has put it on hold.
  bool held = false;

  [[nodiscard]] bool pinned() const { return essential || critical || !preemptable; }
};

// What a queue says for the pods that do not.
struct DefaultTraits {
  std::optional<Duration> run_time;
  std::optional<bool> preemptable;
  std::optional<Duration> notice;

  bool operator==(const DefaultTraits&) const = default;
};

// `group` may be null.
Traits TraitsOf(const api::Pod& pod, const api::Meta* group, const DefaultTraits& defaults);

// Whether two versions of a group's metadata give its pods the same traits.
bool SameTraits(const api::Meta& a, const api::Meta& b);

}  // namespace berth::workload
