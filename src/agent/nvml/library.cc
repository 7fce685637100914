#include "agent/nvml/library.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "agent/nvml/session.h"

namespace berth::agent::nvml {
namespace {

// Bounds the work of one call during a storm of errors.
constexpr size_t kMostXidsAtOnce = 256;

std::string StatusText(abi::Status status) {
  switch (status) {
    case abi::kInvalidArgument:
      return "the driver finds an argument invalid";
    case abi::kNotSupported:
      return "not supported";
    case abi::kNoPermission:
      return "permission denied; the agent must be privileged";
    case abi::kNotFound:
      return "not found";
    case abi::kDriverNotLoaded:
      return "the nvidia kernel module is not loaded";
    case abi::kFunctionNotFound:
      return "the driver is too old";
    case abi::kGpuIsLost:
      return "the GPU is lost";
    case abi::kResetRequired:
      return "the GPU needs a reset";
    case abi::kVersionMismatch:
      return "the library and the kernel module differ in version; reload the module or reboot";
    case abi::kInUse:
      return "it is in use";
    case abi::kInsufficientResources:
      return "there is no room on the GPU";
    default:
      return fmt::format("NVML error {}", status);
  }
}

abi::Functions ResolveFunctions(void* handle) {
  abi::Functions call;
#define BERTH_NVML_RESOLVE(name, ...) \
  call.name.address = reinterpret_cast<decltype(call.name.address)>(dlsym(handle, #name));
  BERTH_NVML_FUNCTIONS(BERTH_NVML_RESOLVE)
#undef BERTH_NVML_RESOLVE
  return call;
}

Result<Versions> ReadVersions(const abi::Functions& call) {
  std::array<char, 96> driver{};
  if (const abi::Status status = call.nvmlSystemGetDriverVersion(driver.data(), driver.size() - 1)) {
    return Failure("reading the driver's version", status);
  }
  int cuda = 0;
  call.nvmlSystemGetCudaDriverVersion(&cuda);
  return Versions{.driver = driver.data(), .cuda_major = cuda / 1000, .cuda_minor = cuda % 1000 / 10};
}

}  // namespace

std::unexpected<Error> Failure(std::string_view what, abi::Status status) {
  return Fail(fmt::format("{}: {}", what, StatusText(status)));
}

std::string TextOf(const abi::Function<abi::Device*, char*, abi::U32>& get, abi::Device* device) {
  std::array<char, 97> text{};
  return get(device, text.data(), text.size() - 1) == abi::kSuccess ? text.data() : "";
}

std::optional<uint64_t> ReadField(const abi::Functions& call, abi::Device* gpu, abi::U32 id, abi::U32 scope) {
  abi::FieldValue field{.fieldId = id, .scopeId = scope};
  if (call.nvmlDeviceGetFieldValues(gpu, 1, &field) || field.nvmlReturn) return std::nullopt;
  const bool narrow = field.valueType == abi::kUnsignedIntValue || field.valueType == abi::kSignedIntValue;
  return narrow ? static_cast<abi::U32>(field.value) : field.value;
}

Result<abi::Device*> Library::State::Find(const std::string& uuid) {
  const std::scoped_lock lock(mutex);
  if (abi::Device** device = berth::Find(devices, uuid)) return *device;
  return Fail("there is no GPU " + uuid);
}

Result<std::unique_ptr<Library>> Library::Load(const std::string& path) {
  void* handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (!handle) return Fail(dlerror());
  auto state = std::make_unique<State>();
  state->call = ResolveFunctions(handle);
  state->handle = handle;
  if (const abi::Status status = state->call.nvmlInit_v2()) {
    // So that the next try finds a library that has been replaced.
    dlclose(handle);
    return Failure(path + " cannot reach the driver", status);
  }
  Dl_info loaded{};
  state->path = dladdr(reinterpret_cast<void*>(state->call.nvmlInit_v2.address), &loaded) ? loaded.dli_fname : path;

  std::unique_ptr<Library> library(new Library(std::move(state)));
  const Result<Versions> versions = ReadVersions(library->state_->call);
  if (!versions) return std::unexpected(versions.error());
  library->state_->versions = *versions;
  library->state_->call.nvmlEventSetCreate(&library->state_->events);
  return library;
}

Library::Library(std::unique_ptr<State> state) : state_(std::move(state)) {}

Library::~Library() {
  for (const auto& [device, sample] : state_->profiles) state_->call.nvmlGpmSampleFree(sample);
  if (state_->events) state_->call.nvmlEventSetFree(state_->events);
  state_->call.nvmlShutdown();
  dlclose(state_->handle);
}

const std::string& Library::path() const { return state_->path; }

const Versions& Library::versions() const { return state_->versions; }

bool Library::IsLost(const std::string& uuid) const {
  const Result<abi::Device*> gpu = state_->Find(uuid);
  if (!gpu) return true;
  abi::Memory memory{};
  const abi::Status status = state_->call.nvmlDeviceGetMemoryInfo_v2(*gpu, &memory);
  return status == abi::kGpuIsLost || status == abi::kResetRequired || status == abi::kGpuNotFound;
}

Condition Library::ConditionOf(const std::string& uuid) const {
  const Result<abi::Device*> gpu = state_->Find(uuid);
  if (!gpu) return Condition::kLost;
  abi::Memory memory{};
  const abi::Status status = state_->call.nvmlDeviceGetMemoryInfo_v2(*gpu, &memory);
  if (status == abi::kGpuIsLost || status == abi::kGpuNotFound) return Condition::kLost;
  if (status == abi::kResetRequired) return Condition::kNeedsReset;
  abi::U32 correctable = 0;
  abi::U32 uncorrectable = 0;
  abi::U32 pending = 0;
  abi::U32 failed = 0;
  if (!state_->call.nvmlDeviceGetRemappedRows(*gpu, &correctable, &uncorrectable, &pending, &failed) && failed) {
    return Condition::kRemapFailed;
  }
  const uint64_t action = ReadField(state_->call, *gpu, abi::kRecoveryActionField).value_or(0);
  if (action == 0 || action == abi::kRecoverImexAction) return Condition::kSound;
  if (action == abi::kResetAction) return Condition::kNeedsReset;
  return action == abi::kRebootAction ? Condition::kNeedsReboot : Condition::kDraining;
}

Result<> Library::WatchXids(const std::string& uuid) {
  const Result<abi::Device*> gpu = state_->Find(uuid);
  if (!gpu) return std::unexpected(gpu.error());
  const abi::Status status =
      state_->events ? state_->call.nvmlDeviceRegisterEvents(*gpu, abi::kXidEvent, state_->events) : abi::kNotSupported;
  if (status != abi::kSuccess) return Failure("watching " + uuid + " for Xids", status);
  return {};
}

std::vector<Xid> Library::TakeXids() {
  std::vector<Xid> xids;
  abi::EventData event{};
  while (state_->events && xids.size() < kMostXidsAtOnce &&
         state_->call.nvmlEventSetWait_v2(state_->events, &event, 0) == abi::kSuccess) {
    const std::scoped_lock lock(state_->mutex);
    const auto gpu =
        std::ranges::find_if(state_->devices, [&](const auto& each) { return each.second == event.device; });
    xids.push_back({.uuid = gpu == state_->devices.end() ? "" : gpu->first, .code = event.eventData});
    if (event.gpuInstanceId != abi::kAllOrNone) xids.back().gpu_instance = event.gpuInstanceId;
  }
  return xids;
}

}  // namespace berth::agent::nvml
