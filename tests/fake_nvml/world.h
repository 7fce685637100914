#pragma once

#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "agent/nvml/abi.h"

// A stand-in for libnvidia-ml and libcuda, for tests only. The folder that BERTH_FAKE_NVML names holds the machine:
//
//   machine.json  What the hardware is and does, read again whenever it is replaced. harness/gpu_host.py writes it.
//   state.json    What callers have changed: each GPU's MIG mode and instances, by UUID.
//   xids          A line "INDEX CODE [INSTANCE]" for each Xid. An event set sees those appended after it was made.
//   client-PID    Exists while that process has NVML open.
//   context-PID   Has the UUID of the GPU on which that process has made a CUDA context.
namespace berth::agent::nvml::abi {

extern "C" {
#define BERTH_NVML_DECLARE(name, ...) Status name(__VA_ARGS__);
BERTH_NVML_FUNCTIONS(BERTH_NVML_DECLARE)
#undef BERTH_NVML_DECLARE
}

using Json = nlohmann::json;

struct Place {
  U32 gpu = 0;
  // Of a GPU instance, or 0 for the whole GPU.
  U32 instance = 0;
};
struct Device : Place {};
struct GpuInstance : Place {};
struct ComputeInstance : Place {};

// The one handle of its type for that place. Only within a visit.
template <typename T>
T* HandleOf(U32 gpu, U32 instance = 0) {
  static std::map<std::pair<U32, U32>, T> handles;
  return &handles.try_emplace({gpu, instance}, T{{gpu, instance}}).first->second;
}

std::string FileOf(const std::string& name);
void CopyText(const std::string& text, char* buffer, size_t size);

// Visits run one at a time. A key that the description lacks makes the call "not supported".
Status VisitMachine(const std::function<Status(const Json& machine)>& visit);
// Fails if the GPU is lost, and does not return while it is hung.
Status VisitGpu(const Place* place, const std::function<Status(const Json& gpu)>& visit);
// Other processes wait meanwhile, and see the changes afterwards.
Status VisitState(const Place* place, const std::function<Status(const Json& gpu, Json& state)>& visit);
Status VisitInstance(const Place* place, const std::function<Status(const Json& gpu, Json& instance)>& visit);

// As it was last set, or else as the description has it.
bool InMigMode(const Json& gpu);
// The description of an instance's profile.
const Json& ProfileOf(const Json& gpu, U32 id);

}  // namespace berth::agent::nvml::abi
