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
  abi::Functions call;
  std::string path;
  Versions versions;
  abi::EventSet* events = nullptr;

  // From the survey. Once one GPU is lost, NVML may refuse to look up any by its UUID.
  std::mutex mutex;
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
// The device of a GPU instance's first compute instance, or null.
abi::Device* MigDeviceOf(const abi::Functions& call, abi::Device* gpu, uint32_t gpu_instance);

}  // namespace berth::agent::nvml
