#include "agent/inspect/inspector.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "agent/inspect/driver.h"
#include "agent/inspect/runtime.h"
#include "agent/node/collections.h"
#include "base/log.h"
#include "k8s/api/object.h"
#include "model/gpu_reports/node_keys.h"

namespace berth::agent {
namespace {

constexpr Duration kInspectionTick = std::chrono::milliseconds(500);
constexpr Duration kRivalsPause = std::chrono::seconds(2);
// Between surveys while something is amiss, and otherwise. The second finds a change of MIG mode.
constexpr Duration kBringUpPause = std::chrono::seconds(2);
constexpr Duration kSurveyPause = std::chrono::seconds(30);

void MergeGpu(const nvml::Gpu& found, NodeState& state) {
  // A card that was replaced takes the name of the old one.
  std::erase_if(state.gpus, [&](const NodeGpu& gpu) { return gpu.minor == found.minor && gpu.uuid != found.uuid; });
  const auto known = std::ranges::find(state.gpus, found.uuid, &NodeGpu::uuid);
  NodeGpu& gpu = known != state.gpus.end() ? *known : state.gpus.emplace_back();
  static_cast<nvml::Gpu&>(gpu) = found;
  if (const machine::PciDevice* place = state.machine.FindGpu(gpu.pci_address)) {
    gpu.numa_node = place->numa_node;
    gpu.pcie_root = place->root;
  }
}

void LogChanges(const NodeGpu& before, const NodeGpu& gpu) {
  const std::string name = fmt::format("{} ({})", gpu.name(), gpu.uuid);
  if (gpu.fault && gpu.fault != before.fault) LogWarning(fmt::format("{} has failed: {}", name, gpu.fault->Describe()));
  if (!gpu.fault && before.fault) LogInfo(name + " is sound again");
  if (gpu.cordoned != before.cordoned) LogInfo(name + (gpu.cordoned ? " is cordoned" : " is uncordoned"));
  if (!gpu.rival.empty() && before.rival.empty()) LogWarning(name + " is left to " + gpu.rival);
}

}  // namespace

Inspector::Inspector(kube::EventLoop& loop, live::Watches& watches, const Host& host, machine::Machine machine,
                     InspectionSettings settings, std::function<void()> changed)
    : loop_(loop),
      host_(host),
      settings_(std::move(settings)),
      changed_(std::move(changed)),
      state_{.machine = std::move(machine)},
      rivals_(loop, watches, host, [this] { Settle(); }),
      memory_(RecallNode(host)),
      stored_(memory_) {
  state_.runtime = memory_.runtime;
  watches.Subscribe(OwnNode(host), {.put = [this](api::Json object) { PutNode(object); },
                                    .erase =
                                        [this](const api::Ref&) {
                                          state_.node.reset();
                                          Announce();
                                        },
                                    .without = "reporting nothing about this node"});
  tick_ = loop_.Post([this] {
    Tick();
    Announce();
  });
}

void Inspector::NotePublication(bool offering, const std::string& unpublished) {
  if (state_.offering == offering && state_.unpublished == unpublished) return;
  state_.offering = offering;
  state_.unpublished = unpublished;
  Announce();
}

void Inspector::Tick() {
  if (loop_.Elapsed() >= next_survey_) {
    BringUp();
    const bool well = state_.validated() && std::ranges::all_of(state_.gpus, &std::string::empty, &NodeGpu::invalid);
    const bool plain_node = state_.machine.gpus.empty() && state_.gpus.empty();
    next_survey_ = loop_.Elapsed() + (well || plain_node ? kSurveyPause : kBringUpPause);
  }
  if (!state_.gpus.empty() && loop_.Elapsed() >= next_look_) {
    rivals_.Look();
    next_look_ = loop_.Elapsed() + kRivalsPause;
  }
  if (state_.nvml && settings_.health) {
    TakeXids();
    for (const NodeGpu& gpu : state_.gpus) {
      if (state_.nvml->IsLost(gpu.uuid)) {
        lost_.try_emplace(gpu.uuid, loop_.Now());
      } else {
        lost_.erase(gpu.uuid);
      }
    }
  }
  Settle();
  tick_ = loop_.After(kInspectionTick, [this] { Tick(); });
}

void Inspector::PutNode(api::Json node) {
  api::Meta meta = api::MetaOf(api::DecodeOrThrow({.api_version = "v1", .kind = "Node"}, node));
  std::set<std::string> cordoned;
  for (const auto& [key, reason] : meta.annotations) {
    if (key.starts_with(gpu_reports::kCordonPrefix)) cordoned.insert(key.substr(gpu_reports::kCordonPrefix.size()));
  }
  // To uncordon a GPU is to say that it has been seen to.
  for (const std::string& name : memory_.cordoned) {
    const NodeGpu* gpu = state_.FindGpu(name);
    if (gpu && !cordoned.contains(name)) memory_.faults.erase(gpu->uuid);
  }
  memory_.cordoned = std::move(cordoned);
  const std::string runtime = node["status"]["nodeInfo"]["containerRuntimeVersion"].String(state_.runtime);
  if (runtime != state_.runtime) next_survey_ = {};
  state_.runtime = memory_.runtime = runtime;
  state_.node = std::move(meta);
  Settle();
  Announce();
}

void Inspector::BringUp() {
  const Result<> found = FindGpus();
  // Pods may hold GPUs by now, so what is wrong is told of each GPU.
  if (state_.validated()) {
    (void)ValidateGpus();
    return;
  }
  if (!found) return Reach(Step::kDriver, found.error().message);
  const Result<> cdi = settings_.assume_cdi ? Result<>() : CheckCdi(host_, state_.runtime);
  if (!cdi) return Reach(Step::kRuntime, cdi.error().message);
  const Result<> valid = ValidateGpus();
  Reach(valid ? Step::kPublication : Step::kValidation, valid ? "" : valid.error().message);
}

Result<> Inspector::FindGpus() {
  if (!state_.nvml) {
    Result<LoadedDriver> driver = LoadDriver(host_, state_.machine);
    if (!driver) return std::unexpected(driver.error());
    state_.nvml = std::move(driver->nvml);
    state_.driver.root = driver->root;
    LogInfo(fmt::format("found driver {} at {}", state_.nvml->versions().driver, state_.nvml->path()));
    if (const Result<> loaded = LoadUnifiedMemoryModule(host_); !loaded) LogWarning(loaded.error().message);
  }
  const Result<nvml::Survey> survey = state_.nvml->SurveyGpus();
  if (!survey) return std::unexpected(survey.error());
  // A survey that misses a GPU also misses its links, which must not rename the islands of the others.
  for (const nvml::Gpu& gpu : survey->gpus) {
    if (survey->failures.empty() || !state_.FindGpu(gpu.uuid)) MergeGpu(gpu, state_);
  }
  std::ranges::sort(state_.gpus, {}, &NodeGpu::minor);
  if (std::exchange(state_.undescribed, survey->failures) != survey->failures) Announce();

  for (const nvml::Gpu& gpu : survey->gpus) {
    if (!settings_.health || !watched_.insert(gpu.uuid).second) continue;
    if (const Result<> watching = state_.nvml->WatchXids(gpu.uuid); !watching) LogWarning(watching.error().message);
  }
  if (state_.gpus.empty()) return Fail(WhyNoGpu(*survey));
  return {};
}

Result<> Inspector::ValidateGpus() {
  // Each time, since a container cannot start if a file that it is to get has gone.
  Result<DriverFiles> files = FindDriverFiles(host_, state_.driver.root, state_.nvml->versions().driver);
  if (!files) {
    const std::string advice = state_.validated() ? "; if the driver was upgraded, load it and restart the agent" : "";
    for (NodeGpu& gpu : state_.gpus) gpu.invalid = files.error().message + advice;
    return std::unexpected(files.error());
  }
  state_.driver = *std::move(files);
  for (NodeGpu& gpu : state_.gpus) {
    const Result<DeviceNode> node = GpuDeviceNode(host_, state_.driver, gpu.minor);
    if (node) gpu.device_node = *node;
    gpu.invalid = node ? gpu.fabric_problem : node.error().message;
  }
  if (std::ranges::any_of(state_.gpus, &std::string::empty, &NodeGpu::invalid)) return {};
  return Fail(fmt::format("{}: {}", state_.gpus.front().name(), state_.gpus.front().invalid));
}

void Inspector::Reach(Step step, const std::string& obstacle) {
  if (state_.step == step && state_.obstacle == obstacle) return;
  state_.step = step;
  state_.obstacle = obstacle;
  LogInfo(obstacle.empty() ? "the GPUs are validated" : "offering no GPU: " + obstacle);
  Announce();
}

void Inspector::TakeXids() {
  for (const nvml::Xid& xid : state_.nvml->TakeXids()) {
    for (NodeGpu& gpu : state_.gpus) {
      if (!xid.uuid.empty() && xid.uuid != gpu.uuid) continue;
      gpu.last_xid = xid.code;
      if (settings_.application_xids.contains(xid.code)) continue;
      memory_.faults.try_emplace(gpu.uuid, Fault{.xid = xid.code, .since = loop_.Now()});
    }
  }
}

void Inspector::Settle() {
  for (NodeGpu& gpu : state_.gpus) {
    const NodeGpu before = gpu;
    gpu.fault.reset();
    if (const Instant* since = Find(lost_, gpu.uuid)) gpu.fault = Fault{.kind = Fault::Kind::kLost, .since = *since};
    if (const Fault* fault = Find(memory_.faults, gpu.uuid); fault && settings_.health) gpu.fault = *fault;
    gpu.cordoned = memory_.cordoned.contains(gpu.name());
    gpu.rival = rivals_.Of(gpu.uuid);
    LogChanges(before, gpu);
  }
  if (memory_ != stored_ && !state_.gpus.empty()) {
    stored_ = memory_;
    if (const Result<> kept = RememberNode(host_, memory_); !kept) LogWarning(kept.error().message);
  }
  if (state_.gpus == announced_) return;
  announced_ = state_.gpus;
  Announce();
}

void Inspector::Announce() { announcement_ = loop_.Post(changed_); }

}  // namespace berth::agent
