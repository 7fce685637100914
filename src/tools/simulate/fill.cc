#include "tools/simulate/fill.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/engine/engine.h"
#include "tools/simulate/csv.h"

namespace berth::simulate {
namespace {

FillPlacement PlacementIn(const core::Effects& effects) {
  if (effects.starts.empty()) return {};
  const core::Binding& binding = effects.starts.front().bindings.front();
  FillPlacement placement{.node = binding.node};
  for (const core::ClaimUse& use : binding.claims) {
    for (const api::DeviceResult& result : use.allocation->results) placement.gpus.push_back(GpuIndexOf(result));
  }
  std::ranges::sort(placement.gpus);
  return placement;
}

}  // namespace

std::vector<FillPlacement> Fill(const std::vector<OpenbNode>& nodes, const std::vector<OpenbPod>& pods,
                                core::Policy policy, const std::function<void(double)>& progress) {
  policy.scheduler_names = {"berth"};
  core::Engine engine(std::move(policy));
  for (api::Object& object : ObjectsOf(nodes)) engine.Put(std::move(object));

  const Instant now = Instant() + std::chrono::hours(1);
  std::vector<FillPlacement> placements;
  placements.reserve(pods.size());
  for (const OpenbPod& pod : pods) {
    const std::vector<api::Object> objects = ObjectsOf(pod);
    for (const api::Object& object : objects) engine.Put(object);
    placements.push_back(PlacementIn(engine.Decide(now)));
    if (placements.back().node.empty()) {
      for (const api::Object& object : objects) engine.Erase(object);
    }
    if (progress) progress(static_cast<double>(placements.size()) / static_cast<double>(pods.size()));
  }
  return placements;
}

std::string PlacementsCsv(const std::vector<OpenbPod>& pods, const std::vector<FillPlacement>& placements) {
  std::string text;
  AppendCsvRow(text, {"pod", "node", "gpus"});
  for (size_t i = 0; i < pods.size(); ++i) {
    AppendCsvRow(text, {pods[i].name, placements[i].node, fmt::to_string(fmt::join(placements[i].gpus, "|"))});
  }
  return text;
}

}  // namespace berth::simulate
