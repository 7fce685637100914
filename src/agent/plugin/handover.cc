#include "agent/plugin/handover.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "agent/plugin/catalogue.h"
#include "k8s/runtime/waiting.h"

namespace berth::agent::plugin {
namespace {

constexpr Duration kHoldersPause = std::chrono::seconds(1);

bool IsOfferedAlike(const NodeGpu& gpu, std::span<const nvml::MigInstance> instances, const PluginDevice& device) {
  return std::ranges::any_of(PartsOf(gpu), [&](const GpuPart& part) {
    const nvml::MigInstance* instance = InstanceAt(part, instances);
    return device.resource == part.resource() && device.id == part.PluginId(instance);
  });
}

}  // namespace

bool IsHeldOtherwise(const NodeGpu& gpu, std::span<const nvml::MigInstance> instances, const Holdings& held,
                     Mode mode) {
  const auto is_unnoticed = [&](const std::string& device) {
    return GpuNameOf(device) == gpu.name() && (mode == Mode::kDevicePlugin || !IsOnOffer(gpu, device));
  };
  if (std::ranges::any_of(held.claimed_gpus, is_unnoticed)) return true;
  return std::ranges::any_of(held.plugin_devices, [&](const PluginDevice& device) {
    return IsPartOf(gpu, instances, device.id) && (mode == Mode::kDra || !IsOfferedAlike(gpu, instances, device));
  });
}

Handover::Handover(const Context& context, Mode mode, std::function<void()> changed)
    : context_(context), mode_(mode), changed_(std::move(changed)) {}

void Handover::Update() {
  std::erase_if(free_, [this](const std::string& uuid) {
    const NodeGpu* gpu = context_.state.FindGpu(uuid);
    return gpu == nullptr || !gpu->offered() || gpu->replicas != replicas_[uuid];
  });
  if (asking_.empty() && HasUnfreedGpu()) asking_.Start(AwaitHolders());
}

bool Handover::HasUnfreedGpu() const {
  return std::ranges::any_of(context_.state.gpus,
                             [this](const NodeGpu& gpu) { return gpu.offered() && !free_.contains(gpu.uuid); });
}

void Handover::Note(Holdings holdings) {
  if (ignores_claims_) holdings.claimed_gpus.clear();
  held_.clear();
  for (const NodeGpu& gpu : context_.state.gpus) {
    if (!gpu.offered() || free_.contains(gpu.uuid)) continue;
    (IsHeldOtherwise(gpu, gpu.instances, holdings, mode_) ? held_ : free_).insert(gpu.uuid);
    replicas_[gpu.uuid] = gpu.replicas;
  }
}

live::Task<> Handover::AwaitHolders() {
  while (HasUnfreedGpu()) {
    const Result<Holdings> holdings = co_await AskHoldings(context_.loop, context_.host);
    kubelet_ = holdings ? Result<>() : std::unexpected(holdings.error());
    if (holdings) Note(*holdings);
    // A device plugin goes on without an answer, or a kubelet that is starting would fail its pods.
    asked_ = asked_ || holdings || mode_ == Mode::kDevicePlugin;
    changed_();
    if (HasUnfreedGpu()) co_await live::Sleep(&context_.loop, kHoldersPause);
  }
  kubelet_ = {};
}

}  // namespace berth::agent::plugin
