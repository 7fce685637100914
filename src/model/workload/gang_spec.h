#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "model/workload/membership.h"
#include "model/workload/pod_sets.h"

namespace berth::workload {

// A gang as it stands. It has a PodGroup, a spokesman or both.
struct GangView {
  const api::PodGroup* group = nullptr;
  // The member whose annotations count, and its membership.
  const api::Pod* spokesman = nullptr;
  const Membership* membership = nullptr;
  // Costs a pass over the members.
  std::function<std::vector<const api::Pod*>()> members;
  FindWorkload find;
  // Whether berth places the pod.
  std::function<bool(const api::Pod&)> ours;
  // One of its pods has succeeded, though that pod may be gone.
  bool finishing = false;
};

// Pods that a controller makes only once others are bound, ready or done.
struct LatePods {
  // How many pods the minimum has until the controller makes more.
  int32_t due = 0;
  // Differs whenever `waves` would.
  std::string revision;
  // First all the pods that are to run together now, whether they exist or not. Then those that follow, if any. To be
  // called before any object changes.
  std::function<std::vector<std::vector<PodSet>>()> waves;
  // Equal for a pod and those of the sets that it could be.
  std::string (*part_of)(const api::Meta& pod) = nullptr;
};

// What a gang asks for, whichever API says so.
struct GangSpec {
  // The minimum in force: of one pod at least, late pods included.
  api::PodGroupSpec group;
  // Set while a gang that starts in stages has pods that are yet to be bound.
  std::optional<LatePods> late;
  // Why the minimum is not known. The group's `problem` says what else is wrong.
  std::string incomplete;
  // When its work was submitted, if that was before its pods were made.
  std::optional<Instant> submitted;
};

GangSpec SpecOf(const GangView& gang);

// With a minimum of one pod at least. As in Volcano, task minimums that add up to more than that are not held to.
api::PodGroupSpec InForce(api::PodGroupSpec spec);

using NamedTopology = Result<std::optional<api::NetworkTopology>>;
// The topology that a pod's annotations ask for.
NamedTopology TopologyNamedBy(const api::Meta& pod);
// Only by those of other schedulers, which count on a workload or a PodGroup too.
NamedTopology ForeignTopologyOf(const api::Meta& meta);

// Differs when what an adapter has read of the workload does. Zero if no adapter reads it.
uint64_t DigestOf(const api::Workload& workload);

}  // namespace berth::workload
