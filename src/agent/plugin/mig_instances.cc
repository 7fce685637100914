#include "agent/plugin/mig_instances.h"

#include <utility>
#include <vector>

namespace berth::agent::plugin {
namespace {

// Short, since the node's other claims wait meanwhile.
constexpr Duration kLongestMigCall = std::chrono::seconds(5);

}  // namespace

MigInstances::Found MigInstances::Do(const nvml::Library& library, const GpuPart& part, Action action) {
  const std::string& uuid = part.gpu->uuid;
  // The reset that a lost GPU needs takes its instances away.
  if (action == Action::kDestroy && library.IsLost(uuid)) return std::nullopt;
  const Result<std::vector<nvml::MigInstance>> instances = library.MigInstances(uuid);
  if (!instances) return std::unexpected(instances.error());
  if (const nvml::MigInstance* found = InstanceAt(part, *instances); found && action != Action::kDestroy) return *found;
  if (action == Action::kFind) return std::nullopt;
  for (const nvml::MigInstance& instance : *instances) {
    if (action == Action::kDestroy ? !part.Is(instance) : !part.Overlaps(instance.placement)) continue;
    const Result<> destroyed = library.DestroyMigInstance(uuid, instance.gpu_instance);
    if (!destroyed) return std::unexpected(destroyed.error());
  }
  if (action == Action::kDestroy) return std::nullopt;
  return library.CreateMigInstance(uuid, part.profile->id, part.placement);
}

live::Task<MigInstances::Found> MigInstances::Run(GpuPart part, Action action) {
  if (!context_.state.nvml || part.gpu->unresponsive()) {
    // The pod must be able to end. An instance that is left goes when it is in another claim's way.
    if (action == Action::kDestroy) co_return std::nullopt;
    co_return Fail(part.gpu->fault ? part.gpu->fault->Describe() : part.gpu->invalid);
  }
  std::function<Found()> work = [library = context_.state.nvml, gpu = *part.gpu, profile = *part.profile,
                                 placement = part.placement, action] {
    return Do(*library, {.gpu = &gpu, .profile = &profile, .placement = placement}, action);
  };
  DriverLane& lane = lanes_[part.gpu->uuid];
  co_return co_await lane.Run(context_.loop, kLongestMigCall, std::move(work));
}

}  // namespace berth::agent::plugin
