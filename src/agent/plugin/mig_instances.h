#pragma once

#include <optional>
#include <string>

#include "agent/node/driver_lane.h"
#include "agent/node/part.h"
#include "agent/plugin/catalogue.h"

namespace berth::agent::plugin {

// Finds, makes and destroys the instances of MIG devices. Each call gives up on a GPU that hangs within a few seconds,
// and the next ones do so at once. `part` is read before the first wait only.
class MigInstances {
 public:
  explicit MigInstances(const Context& context) : context_(context) {}

  using Found = Result<std::optional<nvml::MigInstance>>;
  live::Task<Found> Find(GpuPart part) { return Run(part, Action::kFind); }
  // Destroys what is in the way, which the driver refuses while it is in use.
  live::Task<Found> Ensure(GpuPart part) { return Run(part, Action::kEnsure); }
  live::Task<Found> Destroy(GpuPart part) { return Run(part, Action::kDestroy); }

 private:
  enum class Action : uint8_t { kFind, kEnsure, kDestroy };

  static Found Do(const nvml::Library& library, const GpuPart& part, Action action);
  live::Task<Found> Run(GpuPart part, Action action);

  const Context& context_;
  // By the GPU's UUID.
  StringMap<DriverLane> lanes_;
};

}  // namespace berth::agent::plugin
