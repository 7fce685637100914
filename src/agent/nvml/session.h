#pragma once

#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "agent/nvml/abi.h"
#include "agent/nvml/library.h"

// What the files of this folder share.
namespace berth::agent::nvml {
namespace abi {

// A function that an older driver may lack.
template <typename... Parameters>
struct Function {
  Status operator()(Parameters... arguments) const { return address ? address(arguments...) : kFunctionNotFound; }

  Status (*address)(Parameters...) = nullptr;
};

struct Functions {
#define BERTH_NVML_MEMBER(name, ...) Function<__VA_ARGS__> name;
  BERTH_NVML_FUNCTIONS(BERTH_NVML_MEMBER)
#undef BERTH_NVML_MEMBER
};

}  // namespace abi

struct Library::State {
  void* handle = nullptr;
  abi::Functions call;
  std::string path;
  Versions versions;
  abi::EventSet* events = nullptr;

  // For the three maps. It is never held over a call to the driver.
  std::mutex mutex;
  // From the survey. Once one GPU is lost, NVML may refuse to look up any by its UUID.
  StringMap<abi::Device*> devices;

  // What the next sample is measured from: by GPU and GPU instance, and by GPU.
  std::map<std::pair<abi::Device*, std::optional<uint32_t>>, abi::GpmSample*> profiles;
  std::map<abi::Device*, uint64_t> processes_seen;

  Result<abi::Device*> Find(const std::string& uuid);
  void Profile(abi::Device* gpu, std::optional<uint32_t> gpu_instance, Sample& sample);
};

// "WHAT: the GPU is lost"
std::unexpected<Error> Failure(std::string_view what, abi::Status status);

// Empty if the call fails.
std::string TextOf(const abi::Function<abi::Device*, char*, abi::U32>& get, abi::Device* device);

std::vector<MigProfile> MigProfilesOf(const abi::Functions& call, abi::Device* gpu);
// Nothing if the GPU or the driver lacks that field.
std::optional<uint64_t> ReadField(const abi::Functions& call, abi::Device* gpu, abi::U32 id, abi::U32 scope = 0);
// The devices of a GPU instance's compute instances.
std::vector<abi::Device*> MigDevicesOf(const abi::Functions& call, abi::Device* gpu, uint32_t gpu_instance);

}  // namespace berth::agent::nvml
