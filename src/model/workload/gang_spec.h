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
};

// Pods that a controller makes only once others are bound, ready or done.
struct LatePods {
  // How many pods the minimum has until the controller makes more.
  int32_t due = 0;
  // Differs whenever `waves` would.
  std::string revision;
  // First all the pods that are to run together now, whether they exist or not. Then those that follow, if any.
  std::function<std::vector<std::vector<PodSet>>()> waves;
  // Equal for a pod and those of the sets that it could be.
  std::string (*part_of)(const api::Meta& pod) = nullptr;
};

// What a gang asks for, whichever API says so.
struct GangSpec {
  // The minimum in force: of one pod at least, late pods included.
  api::PodGroupSpec group;
  // Set while some pods of a gang that starts in stages have yet to be bound.
  std::optional<LatePods> late;
  // Why the minimum is not known. The group's `problem` says what else is wrong.
  std::string incomplete;
};

// The topology that the annotations of a pod or a workload ask for.
Result<std::optional<api::NetworkTopology>> TopologyNamedBy(const api::Meta& meta);

}  // namespace berth::workload
