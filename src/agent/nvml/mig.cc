#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>

#include "agent/nvml/session.h"

namespace berth::agent::nvml {
namespace {

// Room for the placements or instances of one profile. No GPU has more than eight.
constexpr abi::U32 kMostOfProfile = 64;

std::vector<MigPlacement> PlacementsOf(const abi::Functions& call, abi::Device* gpu, uint32_t profile_id) {
  std::array<abi::Placement, kMostOfProfile> found{};
  abi::U32 count = found.size();
  if (call.nvmlDeviceGetGpuInstancePossiblePlacements_v2(gpu, profile_id, found.data(), &count)) return {};
  std::vector<MigPlacement> placements;
  for (const abi::Placement& each : std::span(found).first(count)) placements.push_back({each.start, each.size});
  return placements;
}

std::vector<abi::ComputeInstanceProfile> ComputeProfilesOf(const abi::Functions& call, abi::GpuInstance* handle) {
  std::vector<abi::ComputeInstanceProfile> profiles;
  for (abi::U32 kind = 0; kind < abi::kComputeInstanceProfiles; ++kind) {
    abi::ComputeInstanceProfile profile{};
    if (!call.nvmlGpuInstanceGetComputeInstanceProfileInfo(handle, kind, 0, &profile)) profiles.push_back(profile);
  }
  return profiles;
}

// Whether it has a compute instance with all of its slices.
bool IsFilled(const abi::Functions& call, abi::GpuInstance* handle) {
  const std::vector<abi::ComputeInstanceProfile> profiles = ComputeProfilesOf(call, handle);
  const auto widest = std::ranges::max_element(profiles, {}, &abi::ComputeInstanceProfile::sliceCount);
  return std::ranges::any_of(profiles, [&](const abi::ComputeInstanceProfile& profile) {
    std::array<abi::ComputeInstance*, kMostOfProfile> found{};
    abi::U32 count = found.size();
    return profile.sliceCount == widest->sliceCount &&
           !call.nvmlGpuInstanceGetComputeInstances(handle, profile.id, found.data(), &count) && count > 0;
  });
}

Result<MigInstance> DescribeInstance(const abi::Functions& call, abi::Device* gpu, abi::GpuInstance* handle) {
  abi::GpuInstanceInfo info{};
  if (const abi::Status status = call.nvmlGpuInstanceGetInfo(handle, &info)) {
    return Failure("reading a MIG instance", status);
  }
  MigInstance instance{.profile_id = info.profileId,
                       .placement = {.start = info.placement.start, .size = info.placement.size},
                       .gpu_instance = info.id};
  const std::vector<abi::Device*> devices = MigDevicesOf(call, gpu, info.id);
  if (devices.empty()) return instance;
  call.nvmlDeviceGetComputeInstanceId(devices.front(), &instance.compute_instance);
  instance.uuid = TextOf(call.nvmlDeviceGetUUID, devices.front());
  if (IsFilled(call, handle)) return instance;
  for (abi::Device* device : devices) instance.subdivisions.push_back(TextOf(call.nvmlDeviceGetUUID, device));
  return instance;
}

abi::Status FillInstance(const abi::Functions& call, abi::GpuInstance* handle) {
  const std::vector<abi::ComputeInstanceProfile> profiles = ComputeProfilesOf(call, handle);
  const auto largest = std::ranges::max_element(profiles, {}, &abi::ComputeInstanceProfile::multiprocessorCount);
  if (largest == profiles.end()) return abi::kNotSupported;
  abi::ComputeInstance* made = nullptr;
  return call.nvmlGpuInstanceCreateComputeInstance(handle, largest->id, &made);
}

abi::Status DestroyInstance(const abi::Functions& call, abi::GpuInstance* handle) {
  for (const abi::ComputeInstanceProfile& profile : ComputeProfilesOf(call, handle)) {
    std::array<abi::ComputeInstance*, kMostOfProfile> found{};
    abi::U32 count = found.size();
    if (call.nvmlGpuInstanceGetComputeInstances(handle, profile.id, found.data(), &count)) continue;
    for (abi::ComputeInstance* each : std::span(found).first(count)) {
      if (const abi::Status status = call.nvmlComputeInstanceDestroy(each)) return status;
    }
  }
  return call.nvmlGpuInstanceDestroy(handle);
}

}  // namespace

std::vector<MigProfile> MigProfilesOf(const abi::Functions& call, abi::Device* gpu) {
  std::vector<MigProfile> profiles;
  for (abi::U32 kind = 0; kind < abi::kGpuInstanceProfiles; ++kind) {
    abi::GpuInstanceProfile info{};
    if (call.nvmlDeviceGetGpuInstanceProfileInfoV(gpu, kind, &info)) continue;
    std::string_view name = info.name;
    if (name.starts_with("MIG ")) name.remove_prefix(4);
    profiles.push_back({.id = info.id,
                        .name = std::string(name),
                        .compute_slices = info.sliceCount,
                        .most = info.instanceCount,
                        .memory_bytes = static_cast<int64_t>(info.memorySizeMB << 20U),
                        .multiprocessors = info.multiprocessorCount,
                        .copy_engines = info.copyEngineCount,
                        .decoders = info.decoderCount,
                        .encoders = info.encoderCount,
                        .jpeg_engines = info.jpegCount,
                        .ofa_engines = info.ofaCount,
                        .placements = PlacementsOf(call, gpu, info.id)});
  }
  return profiles;
}

std::vector<abi::Device*> MigDevicesOf(const abi::Functions& call, abi::Device* gpu, uint32_t gpu_instance) {
  std::vector<abi::Device*> devices;
  abi::U32 most = 0;
  call.nvmlDeviceGetMaxMigDeviceCount(gpu, &most);
  for (abi::U32 index = 0; index < most; ++index) {
    abi::Device* device = nullptr;
    abi::U32 id = 0;
    if (call.nvmlDeviceGetMigDeviceHandleByIndex(gpu, index, &device)) continue;
    if (!call.nvmlDeviceGetGpuInstanceId(device, &id) && id == gpu_instance) devices.push_back(device);
  }
  return devices;
}

Result<> Library::SetMigMode(const std::string& uuid, bool on) const {
  const Result<abi::Device*> gpu = state_->Find(uuid);
  if (!gpu) return std::unexpected(gpu.error());
  abi::Status activation = abi::kSuccess;
  const abi::Status status = state_->call.nvmlDeviceSetMigMode(*gpu, on ? 1 : 0, &activation);
  if (status || activation)
    return Failure(on ? "turning MIG mode on" : "turning MIG mode off", status ? status : activation);
  return {};
}

Result<std::vector<MigInstance>> Library::MigInstances(const std::string& uuid) const {
  const abi::Functions& call = state_->call;
  const Result<abi::Device*> gpu = state_->Find(uuid);
  if (!gpu) return std::unexpected(gpu.error());
  if (IsLost(uuid)) return Failure("listing the MIG instances of " + uuid, abi::kGpuIsLost);
  std::vector<MigInstance> instances;
  for (const MigProfile& profile : MigProfilesOf(call, *gpu)) {
    std::array<abi::GpuInstance*, kMostOfProfile> found{};
    abi::U32 count = found.size();
    if (const abi::Status status = call.nvmlDeviceGetGpuInstances(*gpu, profile.id, found.data(), &count)) {
      return Failure("listing the MIG instances of " + uuid, status);
    }
    for (abi::GpuInstance* handle : std::span(found).first(count)) {
      Result<MigInstance> instance = DescribeInstance(call, *gpu, handle);
      if (!instance) return std::unexpected(instance.error());
      instances.push_back(*std::move(instance));
    }
  }
  std::ranges::sort(instances, {}, [](const MigInstance& each) { return each.placement.start; });
  return instances;
}

Result<MigInstance> Library::CreateMigInstance(const std::string& uuid, uint32_t profile_id,
                                               MigPlacement placement) const {
  const abi::Functions& call = state_->call;
  const Result<abi::Device*> gpu = state_->Find(uuid);
  if (!gpu) return std::unexpected(gpu.error());
  const std::string what = fmt::format("creating MIG profile {} at slice {} of {}", profile_id, placement.start, uuid);
  const abi::Placement place{.start = placement.start, .size = placement.size};
  abi::GpuInstance* handle = nullptr;
  if (const abi::Status status = call.nvmlDeviceCreateGpuInstanceWithPlacement(*gpu, profile_id, &place, &handle)) {
    return Failure(what, status);
  }
  const abi::Status filled = FillInstance(call, handle);
  Result<MigInstance> instance = filled ? Failure(what, filled) : DescribeInstance(call, *gpu, handle);
  if (!instance) DestroyInstance(call, handle);
  return instance;
}

Result<> Library::DestroyMigInstance(const std::string& uuid, uint32_t gpu_instance) const {
  const Result<abi::Device*> gpu = state_->Find(uuid);
  if (!gpu) return std::unexpected(gpu.error());
  abi::GpuInstance* handle = nullptr;
  abi::Status status = state_->call.nvmlDeviceGetGpuInstanceById(*gpu, gpu_instance, &handle);
  // The second is the answer of a GPU that has left MIG mode.
  if (status == abi::kNotFound || status == abi::kNotSupported) return {};
  if (!status) status = DestroyInstance(state_->call, handle);
  if (status) return Failure(fmt::format("destroying MIG instance {} of {}", gpu_instance, uuid), status);
  return {};
}

}  // namespace berth::agent::nvml
