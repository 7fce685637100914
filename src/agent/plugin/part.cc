#include "agent/plugin/part.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "agent/dra/plugin.h"
#include "agent/node/collections.h"
#include "agent/plugin/device_plugin.h"
#include "agent/plugin/gpu_driver.h"
#include "agent/plugin/handover.h"
#include "agent/runtime/files.h"
#include "agent/runtime/sockets.h"
#include "base/log.h"

namespace berth::agent::plugin {
namespace {

constexpr Duration kModePause = std::chrono::milliseconds(500);
constexpr Duration kChoicePatience = std::chrono::seconds(10);

// What the modes share: an instance begins once the GPUs are validated, and no instance in the other mode is left.
class Offering : public Part {
 public:
  void Changed() final {
    // With a hung driver it offers nothing, but withdraws an earlier instance's offer and lets pods end.
    if (stopped_ || (!context_.state.validated() && !context_.state.driver_hung)) return;
    if (!mode_lock_) failure_ = TakeMode();
    if (!mode_lock_) {
      retry_ = context_.loop.After(kModePause, [this] { Changed(); });
      return;
    }
    handover_.Update();
    // Until then, ResourceSlices stay as the last instance left them.
    if (!handover_.pending()) Offer();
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
      : context_(context),
        handover_(context, settings.mode, [this] { Changed(); }),
        driver_(context, settings, handover_.free()),
        mode_(settings.mode) {}

  virtual void Offer() = 0;
  [[nodiscard]] virtual Result<> Offered() const = 0;

  const Context& context_;
  Handover handover_;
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
  void Offer() override { dra_->Offer(std::ranges::any_of(context_.state.gpus, &NodeGpu::offered)); }

  [[nodiscard]] Result<> Offered() const override {
    return handover_.kubelet() ? dra_->Published() : handover_.kubelet();
  }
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
    if (!draining_) return;
    dra_.emplace(context, driver_, [this] { Changed(); });
    handover_.IgnoreClaims();
  }

 private:
  void Offer() override {
    std::set<std::string> withheld;
    for (const NodeGpu& gpu : context_.state.gpus) {
      const bool held =
          handover_.kubelet() ? !handover_.free().contains(gpu.uuid) : handover_.held().contains(gpu.uuid);
      if (held) withheld.insert(gpu.name());
    }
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
    if (handover_.pending()) return Fail("the kubelet has not yet said what its pods hold");
    return plugin_.Published();
  }

  std::filesystem::path checkpoint_;
  bool draining_;
  bool withdrawing_ = false;
  DevicePlugin plugin_;
};

// Takes the mode in which a pod that asks for nvidia.com/gpu can run, once. Without the gate DRAExtendedResource, the
// API server drops the field of the DeviceClass that would let it run under DRA.
class ChosenOffering final : public Part {
 public:
  // Both are made now, for their watches. Neither does anything until it is told of the node.
  explicit ChosenOffering(const Context& context)
      : context_(context), dra_(context, {.mode = Mode::kDra}), plugin_(context, {.mode = Mode::kDevicePlugin}) {
    classes_ = &context.services.watches.Subscribe(
        Where(live::DeviceClasses(), fmt::format("metadata.name={}", kGpuDriver)),
        {.put =
             [this](api::Json object) {
               serves_plain_pods_ = !object["spec"]["extendedResourceName"].View().empty();
               Changed();
             },
         .erase = [](const api::Ref&) {},
         .listed = [this] { Changed(); },
         .without = "offering GPUs through the device plugin"});
    patience_ = context.loop.After(kChoicePatience, [this] {
      impatient_ = true;
      Changed();
    });
  }

  void Changed() override {
    if (!chosen_ && !stopped_) {
      const std::optional<Mode> mode = Choose();
      if (!mode) return;
      LogInfo(fmt::format("offering GPUs in the mode {}", mode == Mode::kDra ? "dra" : "devicePlugin"));
      chosen_ = mode == Mode::kDra ? static_cast<Part*>(&dra_) : &plugin_;
    }
    if (chosen_) chosen_->Changed();
  }
  [[nodiscard]] Result<> Published() const override {
    return chosen_ ? chosen_->Published() : Fail("the agent has not yet learnt which mode the cluster needs");
  }
  void Stop() override {
    stopped_ = true;
    if (chosen_) chosen_->Stop();
  }
  [[nodiscard]] bool idle() const override { return !chosen_ || chosen_->idle(); }

 private:
  [[nodiscard]] std::optional<Mode> Choose() const {
    if (serves_plain_pods_) return *serves_plain_pods_ ? Mode::kDra : Mode::kDevicePlugin;
    if (classes_->synced() && !classes_->served()) return Mode::kDevicePlugin;
    // The class may be about to be installed.
    if (!impatient_) return std::nullopt;
    if (classes_->synced()) return Mode::kDra;
    // The API server is out of reach, which the device plugin can do without.
    const bool was_plugin = context_.host.Has(context_.host.state_folder / "device-plugin.lock");
    return was_plugin ? std::optional(Mode::kDevicePlugin) : std::nullopt;
  }

  const Context& context_;
  DraOffering dra_;
  PluginOffering plugin_;
  const live::Feed* classes_ = nullptr;
  std::optional<bool> serves_plain_pods_;
  bool impatient_ = false;
  bool stopped_ = false;
  Part* chosen_ = nullptr;
  kube::Handle patience_;
};

}  // namespace

std::unique_ptr<Part> MakePart(const Context& context, const Settings& settings) {
  if (settings.mode == Mode::kAuto) {
    // Workloads that were written for claims must go on running.
    const bool has_claims =
        settings.memory_slices || context.host.Has(context.host.state_folder / kGpuDriver / "checkpoint");
    if (!has_claims) return std::make_unique<ChosenOffering>(context);
    return MakePart(context, {.mode = Mode::kDra, .memory_slices = settings.memory_slices});
  }
  if (settings.mode == Mode::kDra) return std::make_unique<DraOffering>(context, settings);
  return std::make_unique<PluginOffering>(context, settings);
}

}  // namespace berth::agent::plugin
