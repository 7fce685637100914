#include "agent/plugin/gpu_driver.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "agent/plugin/mps.h"
#include "base/log.h"

namespace berth::agent::plugin {
namespace {

int64_t MemoryOf(const GpuPart& part) {
  return part.profile == nullptr ? part.gpu->memory_bytes : part.profile->memory_bytes;
}

Result<> CheckParameters(const dra::Grant& grant, const GpuPart& part) {
  const Result<std::optional<MpsLimits>> limits = LimitsOf(grant, MemoryOf(part));
  if (!limits) return std::unexpected(limits.error());
  const Result<TimeSlice> slice = TimeSliceOf(grant);
  if (!slice) return std::unexpected(slice.error());
  // It holds for the whole GPU, so one claim would set it for others.
  if (*slice == TimeSlice::kDefault || (part.profile == nullptr && !part.replica && !*limits)) return {};
  return Fail(
      fmt::format("the parameters of request {}: sharing.timeSlicingConfig.interval: needs a whole GPU without MPS",
                  grant.request));
}

// Two shares of one GPU in a claim add up.
void AddMpsDevice(std::vector<Mps::Device>& devices, const Mps::Device& device) {
  const auto known = std::ranges::find(devices, device.uuid, &Mps::Device::uuid);
  if (known == devices.end()) return devices.push_back(device);
  if (known->limits.memory_bytes && device.limits.memory_bytes) {
    *known->limits.memory_bytes += *device.limits.memory_bytes;
  }
}

}  // namespace

const dra::Claim* FindOccupant(const NodeState& state, const dra::Grant& grant, const dra::Claims& others) {
  const std::optional<GpuPart> part = FindPart(state, grant.device);
  if (!part || grant.admin_access) return nullptr;
  const auto share = [&](const dra::Grant& each) {
    return each.memory_bytes > 0 ? each.memory_bytes : MemoryOf(*part);
  };
  int64_t taken = share(grant);
  for (const auto& [uid, claim] : others) {
    for (const dra::Grant& other : claim.grants) {
      if (other.admin_access || GpuNameOf(other.device) != GpuNameOf(grant.device)) continue;
      const std::optional<GpuPart> theirs = FindPart(state, other.device);
      if (!theirs) continue;
      if (part->replica && theirs->replica && part->replica != theirs->replica) continue;
      taken += share(other);
      if (part->profile == nullptr ? taken > MemoryOf(*part) : part->Overlaps(theirs->placement)) return &claim;
    }
  }
  return nullptr;
}

dra::Pool GpuDriver::Describe(const dra::Features& features) const {
  const NodeState& state = context_.state;
  dra::Features usable = features;
  usable.consumable_capacity &= settings_.memory_slices && state.driver.Program(kMpsControl).has_value();
  dra::Pool pool;
  for (const NodeGpu& gpu : state.gpus) {
    if (!gpu.offered() || !free_for_dra_.contains(gpu.uuid)) continue;
    AddToPool(gpu, state.versions, gpu.instances, usable, pool);
  }
  return pool;
}

live::Task<Result<std::string>> GpuDriver::Admit(dra::Claim& claim, const dra::Claims& others) {
  if (settings_.mode != Mode::kDra) co_return Fail("this node now offers its GPUs through the device plugin");
  for (dra::Grant& grant : claim.grants) {
    const Result<GpuPart> part = PartOf(grant);
    if (!part) co_return std::unexpected(part.error());
    if (const Result<> valid = CheckParameters(grant, *part); !valid) co_return std::unexpected(valid.error());
    if (grant.admin_access) continue;
    if (!IsOnOffer(*part->gpu, grant.device))
      co_return Fail(fmt::format("this node no longer offers {}, since the GPU's replicas have changed", grant.device));
    if (!grant.share_id.empty() && grant.memory_bytes == 0) {
      co_return Fail(fmt::format("request {} asks for no memory, which only admin access may", grant.request));
    }
    if (!free_for_dra_.contains(part->gpu->uuid)) {
      co_return fmt::format("{} is not available, or is held through a device plugin", grant.device);
    }
    if (const dra::Claim* occupant = FindOccupant(context_.state, grant, others)) {
      co_return fmt::format("{} is still held by the claim {}", grant.device, occupant->ref.key());
    }
    if (part->profile == nullptr) continue;
    const MigInstances::Found found = co_await mig_.Find(*part);
    if (!found) co_return std::unexpected(found.error());
    grant.made = !*found;
  }
  co_return std::string();
}

live::Task<Result<dra::Setup>> GpuDriver::SetUp(const dra::Claim& claim) {
  dra::Setup setup{.common = DriverEdits(context_.state.driver)};
  // A process that uses MPS sees only the daemon's devices, so that has all of the claim's.
  std::vector<Mps::Device> served;
  bool needs_mps = false;
  for (const dra::Grant& grant : claim.grants) {
    const Result<GpuPart> part = PartOf(grant);
    if (!part) co_return std::unexpected(part.error());
    const Result<std::optional<MpsLimits>> limits = LimitsOf(grant, MemoryOf(*part));
    if (!limits) co_return std::unexpected(limits.error());
    Result<dra::Setup::Device> device = co_await SetUpDevice(grant, claim.ref.uid + grant.device);
    if (!device) co_return Fail(fmt::format("{}: {}", grant.device, device.error().message));
    needs_mps |= limits->has_value();
    if (!grant.admin_access) AddMpsDevice(served, {device->facts["uuid"], limits->value_or(MpsLimits())});
    if (*limits && (*limits)->memory_bytes) {
      device->facts["memoryLimit"] = Quantity::Units(*(*limits)->memory_bytes).ToString();
    }
    setup.devices.push_back(*std::move(device));
  }
  if (!needs_mps) co_return setup;

  Mps mps(context_, claim.ref.uid);
  const Result<std::string> pending = co_await mps.Ensure(served);
  if (!pending) co_return std::unexpected(pending.error());
  setup.pending = *pending;
  mps.AddClientEdits(served, setup.common);
  co_return setup;
}

live::Attempt GpuDriver::TearDown(const dra::Claim& claim) {
  Mps mps(context_, claim.ref.uid);
  const Result<> stopped = co_await mps.Remove();
  if (!stopped) co_return stopped;
  for (const dra::Grant& grant : claim.grants) {
    const std::optional<GpuPart> part = FindPart(context_.state, grant.device);
    instances_.erase(claim.ref.uid + grant.device);
    if (part && part->profile == nullptr && !grant.admin_access) {
      // The pod must be able to end. The GPU's next claim tries again.
      const Result<> restored = co_await time_slices_.Ensure(part->gpu->uuid, TimeSlice::kDefault);
      if (!restored) LogWarning(restored.error().message);
      continue;
    }
    if (!grant.made || !part) continue;
    const MigInstances::Found destroyed = co_await mig_.Destroy(*part);
    if (!destroyed) co_return std::unexpected(destroyed.error());
  }
  co_return Result<>();
}

Result<GpuPart> GpuDriver::PartOf(const dra::Grant& grant) const {
  const std::optional<GpuPart> part = FindPart(context_.state, grant.device);
  if (!part) return Fail(fmt::format("this node has no device {}; a GPU or its MIG mode has changed", grant.device));
  return *part;
}

live::Task<Result<dra::Setup::Device>> GpuDriver::SetUpDevice(const dra::Grant& grant, std::string key) {
  const Result<GpuPart> part = PartOf(grant);
  if (!part) co_return std::unexpected(part.error());
  const NodeGpu gpu = *part->gpu;
  std::optional<nvml::MigInstance> instance;
  if (const nvml::MigInstance* known = Find(instances_, key); known && std::ranges::count(gpu.instances, *known) > 0) {
    instance = *known;
  } else if (part->profile != nullptr) {
    // Admin access only looks on. Otherwise no claim holds what is in the way, or this one would not have been
    // admitted.
    live::Task<MigInstances::Found> looking = grant.admin_access ? mig_.Find(*part) : mig_.Ensure(*part);
    const MigInstances::Found found = co_await looking;
    if (!found) co_return std::unexpected(found.error());
    instance = *found;
    if (instance) instances_[key] = *instance;
  }
  if (!gpu.mig_enabled && !grant.admin_access && !gpu.fault) {
    const TimeSlice slice = TimeSliceOf(grant).value_or(TimeSlice::kDefault);
    const Result<> set = co_await time_slices_.Ensure(gpu.uuid, slice);
    if (!set && slice != TimeSlice::kDefault) co_return std::unexpected(set.error());
  }
  Result<ContainerEdits> edits = EditsFor(context_.host, context_.state.driver, gpu, instance ? &*instance : nullptr);
  if (!edits) co_return std::unexpected(edits.error());
  dra::Setup::Device device{.edits = *std::move(edits), .fault = gpu.fault ? gpu.fault->Describe() : ""};
  device.facts["uuid"] = instance ? instance->uuid : gpu.uuid;
  device.facts["pciBusID"] = gpu.pci_address;
  co_return device;
}

}  // namespace berth::agent::plugin
