#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "core/engine/policy.h"
#include "tools/simulate/openb.h"

namespace berth::simulate {

struct FillPlacement {
  // Empty if the pod was dropped.
  std::string node;
  // In ascending order.
  std::vector<int64_t> gpus;
};

// Offers the pods to one engine, one at a time and in order, and returns where each went. A pod that does not start at
// once is dropped, and none ever ends. `progress`, if set, is told what fraction is done.
std::vector<FillPlacement> Fill(const std::vector<OpenbNode>& nodes, const std::vector<OpenbPod>& pods,
                                core::Policy policy, const std::function<void(double)>& progress = {});

// A row for each pod under the header "pod,node,gpus".
std::string PlacementsCsv(const std::vector<OpenbPod>& pods, const std::vector<FillPlacement>& placements);

}  // namespace berth::simulate
