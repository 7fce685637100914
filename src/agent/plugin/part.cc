#include "agent/plugin/part.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "agent/dra/plugin.h"
#include "agent/plugin/device_plugin.h"
#include "agent/plugin/gpu_driver.h"
#include "agent/runtime/files.h"
#include "agent/runtime/holdings.h"
#include "agent/runtime/sockets.h"
#include "base/log.h"

namespace berth::agent::plugin {
namespace {

constexpr Duration kModePause = std::chrono::milliseconds(500);
constexpr Duration kHoldersPause = std::chrono::seconds(1);

// What the modes share: an instance begins once the GPUs are validated, and no instance in the other mode is left.
class Offering : public Part {
 public:
  void Changed() final {
    if (stopped_ || !context_.state.validated()) return;
    if (!mode_lock_) failure_ = TakeMode();
    if (mode_lock_) return Offer();
    retry_ = context_.loop.After(kModePause, [this] { Changed(); });
  }

  // While it waits, the other instance publishes. To say otherwise would stall the update that ends that one.
  [[nodiscard]] Result<> Published() const final { return mode_lock_ ? Offered() : failure_; }

  void Stop() final {
    stopped_ = true;
    if (dra_) dra_->Stop();
  }
  [[nodiscard]] bool idle() const final { return !dra_ || dra_->idle(); }

 protected:
  Offering(const Context& context, const Settings& settings)
      : context_(context), driver_(context, settings, free_for_dra_), mode_(settings.mode) {}

  virtual void Offer() = 0;
  [[nodiscard]] virtual Result<> Offered() const = 0;

  const Context& context_;
  // By UUID.
  std::set<std::string> free_for_dra_;
  GpuDriver driver_;
  std::optional<dra::Plugin> dra_;

 private:
  // Each takes its own lock before it tries the other's, so two cannot both succeed.
  Result<> TakeMode() {
    const auto file = [this](bool dra) {
      return context_.host.state_folder / (dra ? "dra.lock" : "device-plugin.lock");
    };
    auto own = TryLock(context_.host, file(mode_ == Mode::kDra), Sharing::kShared);
    if (!own) return std::unexpected(own.error());
    const auto other = TryLock(context_.host, file(mode_ != Mode::kDra));
    if (!other) return std::unexpected(other.error());
    if (*own && *other) {
      mode_lock_.emplace(**std::move(own));
      RemoveDeadSockets(context_.host, NewPluginSocket(context_.host));
    } else if (!std::exchange(waited_, true)) {
      LogInfo("offering no GPU until the agent in the other mode has ended");
    }
    return {};
  }

  Mode mode_;
  std::optional<FileLock> mode_lock_;
  Result<> failure_;
  bool waited_ = false;
  bool stopped_ = false;
  kube::Handle retry_;
};

// A GPU is offered once the kubelet has said that no pod holds it through a device plugin.
class DraOffering final : public Offering {
 public:
  DraOffering(const Context& context, const Settings& settings) : Offering(context, settings) {
    dra_.emplace(context, driver_);
  }

 private:
  void Offer() override {
    std::erase_if(free_for_dra_, [this](const std::string& uuid) {
      const NodeGpu* gpu = context_.state.FindGpu(uuid);
      return gpu == nullptr || !gpu->offered();
    });
    if (asking_.empty() && HasUnfreedGpu()) asking_.Start(AwaitHolders());
    // Until then, the slices stay as the last instance left them.
    if (!asked_ && HasUnfreedGpu()) return;
    dra_->Offer(std::ranges::any_of(context_.state.gpus, &NodeGpu::offered));
  }

  [[nodiscard]] Result<> Offered() const override { return kubelet_ ? dra_->Published() : kubelet_; }

  [[nodiscard]] bool HasUnfreedGpu() const {
    return std::ranges::any_of(
        context_.state.gpus, [this](const NodeGpu& gpu) { return gpu.offered() && !free_for_dra_.contains(gpu.uuid); });
  }

  [[nodiscard]] bool IsHeld(const NodeGpu& gpu, const Holdings& held) const {
    std::vector<nvml::MigInstance> instances;
    if (gpu.mig_enabled) instances = context_.state.nvml->MigInstances(gpu.uuid).value_or(instances);
    // The ID of a shared replica has a suffix.
    return std::ranges::any_of(held.plugin_devices, [&](const std::string& id) {
      const auto is_it = [&](const nvml::MigInstance& each) { return !each.uuid.empty() && id.starts_with(each.uuid); };
      return id.starts_with(gpu.uuid) || std::ranges::any_of(instances, is_it);
    });
  }

  void Free(const Holdings& held) {
    asked_ = true;
    for (const NodeGpu& gpu : context_.state.gpus) {
      if (gpu.offered() && !IsHeld(gpu, held)) free_for_dra_.insert(gpu.uuid);
    }
    Changed();
  }

  live::Task<> AwaitHolders() {
    while (HasUnfreedGpu()) {
      const Result<Holdings> held = co_await AskHoldings(context_.loop, context_.host);
      kubelet_ = held ? Result<>() : std::unexpected(held.error());
      if (held) Free(*held);
      if (HasUnfreedGpu()) co_await live::Sleep(&context_.loop, kHoldersPause);
    }
    kubelet_ = {};
  }

  bool asked_ = false;
  Result<> kubelet_;
  live::TaskSet asking_;
};

// On a node that has used DRA, it first withdraws the ResourceSlices, and withholds each GPU until its claims are
// unprepared. Elsewhere it needs nothing of the API server.
class PluginOffering final : public Offering {
 public:
  PluginOffering(const Context& context, const Settings& settings)
      : Offering(context, settings),
        checkpoint_(dra::Preparer::CheckpointOf(context.host, driver_)),
        draining_(context.host.Has(checkpoint_)),
        plugin_(context) {
    if (draining_) dra_.emplace(context, driver_, [this] { Changed(); });
  }

 private:
  void Offer() override {
    std::set<std::string> withheld;
    if (draining_) {
      if (!std::exchange(withdrawing_, true)) dra_->Offer(false);
      if (!dra_->withdrawn() || !dra_->claims()) return;
      for (const auto& [uid, claim] : *dra_->claims()) {
        for (const dra::Grant& grant : claim.grants) {
          if (!grant.admin_access) withheld.emplace(GpuNameOf(grant.device));
        }
      }
      if (dra_->claims()->empty() && RemoveFiles(context_.host, checkpoint_)) {
        dra_->Stop();
        draining_ = false;
      }
    }
    plugin_.Offer(std::move(withheld));
  }

  [[nodiscard]] Result<> Offered() const override {
    if (draining_ && (!dra_->withdrawn() || !dra_->claims())) return Fail("the GPUs are not yet withdrawn from DRA");
    return plugin_.Published();
  }

  std::filesystem::path checkpoint_;
  bool draining_;
  bool withdrawing_ = false;
  DevicePlugin plugin_;
};

}  // namespace

std::unique_ptr<Part> MakePart(const Context& context, const Settings& settings) {
  if (settings.mode == Mode::kDra) return std::make_unique<DraOffering>(context, settings);
  return std::make_unique<PluginOffering>(context, settings);
}

}  // namespace berth::agent::plugin
