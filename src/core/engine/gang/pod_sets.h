#pragma once

#include <compare>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "core/ledger/records.h"
#include "model/workload/pod_sets.h"

namespace berth::core {

// The pods of a gang's minimum as its PodGroup describes them, before they exist. Until its turn the gang is only an
// amount in the line. For its turn it gets placeholders, which are placed as pods would be, and which then hold the
// room until the real pods have come.
struct PodSets {
  // All that placement reads of one set of pods that have no rules or claims of their own.
  struct Gist {
    int32_t count = 0;
    Amounts requests;
    api::NodeRules rules;
    std::vector<devices::DemandPtr> demands;
    bool pinned = false;
    bool has_cooldown = false;
    std::optional<Duration> run_limit;

    auto operator<=>(const Gist&) const = default;
  };

  // For a gang whose controller makes some pods only once others are bound, ready or done. Each pod takes the place of
  // its placeholder as it comes.
  struct Stages {
    // As workload::LatePods has them.
    std::string revision;
    std::string (*part_of)(const api::Meta& pod) = nullptr;
    int32_t due = 0;
    // The minimum with the late pods.
    int32_t whole = 0;
    // The pods that run once these have completed. The most that any wave asks for is held as an amount.
    std::vector<std::vector<workload::PodSet>> later;
  };

  std::optional<Stages> stages;
  // Empty if the description cannot be read.
  std::vector<workload::PodSet> sets;
  int64_t pods = 0;
  // The PodGroup's own minResources.
  Amounts stated;

  // What follows has been worked out from the present claims, templates and classes.
  bool measured = false;
  // Why its pods could not start on any node.
  std::optional<Refusal> problem;
  std::vector<Gist> gists;
  // The highest that a set's PriorityClass gives.
  std::optional<int32_t> priority;
  bool never_preempts = false;
  // More than its gists bears on where it fits, so no verdict on another gang holds for it.
  bool singular = false;
  // It is admitted by amounts alone: nodes may be yet to come, or it is too large to be given placeholders.
  bool by_amounts = false;

  std::deque<Pod> placeholders;
  // The placeholders are the gang's members for now.
  bool in_dry_run = false;
};

// How long an admitted gang has been without a running pod.
struct Backoff {
  std::optional<Instant> since;
  // How often in a row it has lost its admission for that, and until when it may not be admitted again.
  int32_t lapses = 0;
  Instant rest_until;
  // Pods that were evicted for it have yet to stop.
  bool awaits_victims = false;
  // Its placeholders have just given up their room, so its pods are served first.
  bool first_call = false;
  // Its placeholders were let into what is reserved on the strength of its estimate.
  bool on_estimate = false;
};

}  // namespace berth::core
