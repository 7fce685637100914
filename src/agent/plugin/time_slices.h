#pragma once

#include <string>

#include "agent/dra/claim.h"
#include "agent/node/driver_lane.h"
#include "agent/node/part.h"
#include "k8s/runtime/waiting.h"

// How long each process runs on a GPU before the next has its turn.
namespace berth::agent::plugin {

// In the order of nvidia-smi's numbers.
enum class TimeSlice : uint8_t { kDefault, kShort, kMedium, kLong };

// What a grant's GpuConfig asks for.
Result<TimeSlice> TimeSliceOf(const dra::Grant& grant);

class TimeSlices {
 public:
  explicit TimeSlices(const Context& context) : context_(context) {}

  // Does nothing if the GPU is known to have it. A file that a reboot removes tells that to every instance of the
  // agent.
  live::Attempt Ensure(std::string uuid, TimeSlice wanted);

 private:
  const Context& context_;
  StringMap<DriverLane> lanes_;
};

}  // namespace berth::agent::plugin
