#include "agent/inspect/inspector.h"

#include <fmt/format.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "agent/cuda/child.h"
#include "agent/inspect/driver.h"
#include "agent/inspect/runtime.h"
#include "agent/inspect/toolkit.h"
#include "agent/node/collections.h"
#include "agent/runtime/hook.h"
#include "base/log.h"
#include "base/text.h"
#include "k8s/api/object.h"
#include "model/gpu_reports/node_keys.h"

namespace berth::agent {
namespace {

constexpr Duration kInspectionTick = std::chrono::milliseconds(500);
constexpr Duration kRivalsPause = std::chrono::seconds(2);
// Between surveys while something is amiss, and otherwise. The second finds a change of MIG mode.
constexpr Duration kBringUpPause = std::chrono::seconds(2);
constexpr Duration kSurveyPause = std::chrono::seconds(30);

constexpr Duration kRetestPause = std::chrono::seconds(5);
constexpr Duration kLongestTest = std::chrono::seconds(90);
// NVIDIA's operator sets it to something other than "true" while it replaces the driver.
constexpr std::string_view kClientLabel = "nvidia.com/gpu.deploy.client";
constexpr const char* kUntested = "CUDA has not yet been tried on it";
// From this compute capability on, MIG mode ends when the driver is unloaded.
constexpr int kHopper = 9;

// Closing the driver can hang too.
std::shared_ptr<nvml::Library> ClosedAside(std::unique_ptr<nvml::Library> library) {
  return {library.release(),
          [](nvml::Library* done) { std::thread([owned = std::unique_ptr<nvml::Library>(done)] {}).detach(); }};
}

void MergeGpu(const nvml::Gpu& found, NodeState& state) {
  std::erase_if(state.gpus, [&](const NodeGpu& gpu) { return gpu.number == found.number && gpu.uuid != found.uuid; });
  const auto known = std::ranges::find(state.gpus, found.uuid, &NodeGpu::uuid);
  NodeGpu& gpu = known != state.gpus.end() ? *known : state.gpus.emplace_back();
  if (gpu.uuid.empty() && state.validated()) gpu.invalid = kUntested;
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
  tick_ = loop_.After(kInspectionTick, [this] { Tick(); });
  if (!settings_.gpus) {
    if (!std::exchange(state_.inspected, true)) GuardRuntime();
    return;
  }
  if (memory_.released != state_.released) ReleaseDriver();
  if (!state_.gpus.empty() && loop_.Elapsed() >= next_look_) {
    rivals_.Look();
    next_look_ = loop_.Elapsed() + kRivalsPause;
    Settle();
    if (state_.validated() && !state_.released) GuardRuntime();
  }
  if (session_->health) session_->health->Tick();
  if (!state_.released && session_->bring_up.empty() && loop_.Elapsed() >= next_survey_)
    session_->bring_up.Start(BringUp());
  if (!state_.validated() && session_->survey.IsOverdue(loop_, settings_.driver_timeout)) {
    state_.inspected = true;
    Reach(Step::kDriver, "NVIDIA's driver has not answered in " + FormatDuration(settings_.driver_timeout));
  }
  Settle();
}

void Inspector::ReleaseDriver() {
  state_.released = memory_.released;
  next_survey_ = {};
  if (!state_.released) return Reach(state_.gpus.empty() ? Step::kDriver : Step::kPublication, "");
  session_ = std::make_unique<Session>();
  state_.nvml.reset();
  memory_.ForgetDriver();
  const std::string why =
      fmt::format("the agent has let go of the driver, since the label {} is not true", kClientLabel);
  // GPUs that never were validated must go through every step afterwards.
  if (!state_.validated()) state_.gpus.clear();
  for (NodeGpu& gpu : state_.gpus) gpu.invalid = why;
  state_.inspected = true;
  // The plugins go on, for the pods that are being drained.
  Reach(Step::kPublication, why);
}

void Inspector::GuardRuntime() {
  // NVIDIA's device plugin works through the very variable that this disarms.
  const bool alone = std::ranges::all_of(state_.gpus, &std::string::empty, &NodeGpu::rival);
  const bool closed = settings_.offers && settings_.guard_toolkit && alone;
  const Result<bool> changed = GuardToolkit(host_, closed);
  WarnOnce("NVIDIA's runtime may give GPUs to pods that ask for none",
           changed ? Result<>() : std::unexpected(changed.error()));
  if (changed.value_or(false)) {
    LogInfo(fmt::format("NVIDIA's runtime {} NVIDIA_VISIBLE_DEVICES in unprivileged containers",
                        closed ? "now ignores" : "has its own setting back for"));
  }
}

void Inspector::PutNode(api::Json node) {
  api::Meta meta = api::MetaOf(api::DecodeOrThrow({.api_version = "v1", .kind = "Node"}, node));
  std::set<std::string> cordoned;
  for (const auto& [key, reason] : meta.annotations) {
    if (key.starts_with(gpu_reports::kCordonPrefix)) cordoned.insert(key.substr(gpu_reports::kCordonPrefix.size()));
  }
  // To uncordon a GPU is to say that it has been seen to.
  for (NodeGpu& gpu : state_.gpus) {
    if (!memory_.cordoned.contains(gpu.name()) || cordoned.contains(gpu.name())) continue;
    memory_.faults.erase(gpu.uuid);
    memory_.owed_mig_mode.erase(gpu.uuid);
    memory_.tested.erase(gpu.uuid);
    session_->next_test.erase(gpu.uuid);
    if (settings_.offers && gpu.invalid.empty()) gpu.invalid = kUntested;
    next_survey_ = {};
  }
  const std::string* client = Find(meta.labels, kClientLabel);
  memory_.released = client != nullptr && *client != "true";
  memory_.cordoned = std::move(cordoned);
  const std::string runtime = node["status"]["nodeInfo"]["containerRuntimeVersion"].String(state_.runtime);
  if (runtime != state_.runtime) next_survey_ = {};
  state_.runtime = memory_.runtime = runtime;
  state_.node = std::move(meta);
  Settle();
  Announce();
}

live::Task<> Inspector::BringUp() {
  // Unless something brings it forward meanwhile.
  next_survey_ = Duration::max();
  co_await TakeSteps();
  const bool well = state_.validated() && std::ranges::all_of(state_.gpus, &std::string::empty, &NodeGpu::invalid);
  const bool plain_node = state_.machine.gpus.empty() && state_.gpus.empty();
  next_survey_ = std::min(next_survey_, loop_.Elapsed() + (well || plain_node ? kSurveyPause : kBringUpPause));
  Settle();
  if (!std::exchange(state_.inspected, true)) Announce();
}

live::Task<> Inspector::TakeSteps() {
  const Result<> found = co_await FindGpus();
  // Pods may hold GPUs by now, so what is wrong is told of each GPU.
  if (state_.validated() && session_->watched.empty()) {
    for (NodeGpu& gpu : state_.gpus) gpu.invalid = found ? "the driver has not found it again" : found.error().message;
    co_return;
  }
  if (state_.validated()) {
    (void)co_await ValidateGpus();
    co_return;
  }
  if (!found) co_return Reach(Step::kDriver, found.error().message);
  const Result<> cdi = settings_.assume_cdi ? Result<>() : CheckCdi(host_, state_.runtime);
  if (!cdi) co_return Reach(Step::kRuntime, cdi.error().message);
  const Result<> valid = co_await ValidateGpus();
  if (valid) LogInfo("the GPUs are validated");
  Reach(valid ? Step::kPublication : Step::kValidation, valid ? "" : valid.error().message);
}

live::Attempt Inspector::OpenDriver() {
  using Opened = std::pair<std::shared_ptr<nvml::Library>, std::filesystem::path>;
  std::function<Result<Opened>()> open = [host = host_, machine = state_.machine]() -> Result<Opened> {
    Result<LoadedDriver> driver = LoadDriver(host, machine);
    if (!driver) return std::unexpected(driver.error());
    if (const Result<> loaded = LoadUnifiedMemoryModule(host); !loaded) LogWarning(loaded.error().message);
    return Opened(ClosedAside(std::move(driver->nvml)), driver->root);
  };
  const Result<Opened> opened = co_await session_->survey.Run(loop_, Duration::max(), std::move(open));
  if (!opened) co_return std::unexpected(opened.error());
  state_.nvml = opened->first;
  state_.driver.root = opened->second;
  state_.versions = state_.nvml->versions();
  LogInfo(fmt::format("found driver {} at {}", state_.versions.driver, state_.nvml->path()));
  co_return Result<>();
}

// It also restores MIG mode, and has new GPUs watched for Xids.
live::Task<Result<nvml::Survey>> Inspector::SurveyGpus() {
  using Surveyed = std::pair<nvml::Survey, StringMap<std::string>>;
  const std::set<std::string> owed = settings_.offers ? memory_.owed_mig_mode : std::set<std::string>();
  std::function<Result<Surveyed>()> survey = [library = state_.nvml, owed, watched = session_->watched,
                                              health = settings_.health]() -> Result<Surveyed> {
    Result<nvml::Survey> found = library->SurveyGpus();
    if (!found) return std::unexpected(found.error());
    StringMap<std::string> unfit;
    bool restored = false;
    for (const nvml::Gpu& gpu : found->gpus) {
      if (owed.contains(gpu.uuid) && !gpu.mig_enabled) {
        const Result<> enabled = library->EnableMig(gpu.uuid);
        if (!enabled) unfit[gpu.uuid] = enabled.error().message;
        restored |= enabled.has_value();
      }
      if (!health || watched.contains(gpu.uuid)) continue;
      if (const Result<> watching = library->WatchXids(gpu.uuid); !watching) LogWarning(watching.error().message);
    }
    if (restored) found = library->SurveyGpus();
    if (!found) return std::unexpected(found.error());
    return Surveyed(*std::move(found), std::move(unfit));
  };
  Result<Surveyed> surveyed = co_await session_->survey.Run(loop_, Duration::max(), std::move(survey));
  if (!surveyed) co_return std::unexpected(surveyed.error());
  for (const auto& [uuid, why] : surveyed->second) session_->unfit[uuid] = why;
  co_return std::move(surveyed->first);
}

live::Attempt Inspector::FindGpus() {
  if (!state_.nvml) {
    const Result<> opened = co_await OpenDriver();
    if (!opened) co_return opened;
  }
  Result<nvml::Survey> survey = co_await SurveyGpus();
  if (!survey) co_return std::unexpected(survey.error());
  memory_.Name(survey->gpus);
  for (const nvml::Gpu& gpu : survey->gpus) {
    // A survey that misses a GPU also misses its links, which must not rename the islands of the others.
    if (session_->watched.insert(gpu.uuid).second || survey->failures.empty()) MergeGpu(gpu, state_);
    memory_.in_mig_mode.erase(gpu.uuid);
    if (gpu.mig_enabled && gpu.compute_major >= kHopper) memory_.in_mig_mode.insert(gpu.uuid);
    if (gpu.mig_enabled || !settings_.offers) memory_.owed_mig_mode.erase(gpu.uuid);
  }
  std::ranges::sort(state_.gpus, {}, &NodeGpu::number);
  if (std::exchange(state_.undescribed, survey->failures) != survey->failures) Announce();
  if (survey->gpus.empty() && session_->watched.empty()) co_return Fail(WhyNoGpu(*survey));
  if (!session_->health) session_->health.emplace(loop_, settings_, state_, memory_);
  co_await session_->health->AskNewGpus();
  if (!state_.validated()) rivals_.Look();
  Settle();
  co_return Result<>();
}

Result<DriverFiles> Inspector::FindFiles() {
  Result<DriverFiles> files = FindDriverFiles(host_, state_.driver.root, state_.versions.driver);
  if (!files || !settings_.offers || !settings_.container_hook) return files;
  // NVIDIA's forward compatibility is not for its consumer cards, on which it makes CUDA fail.
  const bool compatible = std::ranges::none_of(state_.gpus, [](const NodeGpu& gpu) {
    return gpu.brand.starts_with("GeForce") || gpu.brand.starts_with("Titan");
  });
  const std::string_view version = state_.versions.driver;
  const std::optional<int64_t> branch =
      compatible ? ParseWholeNumber(version.substr(0, version.find('.'))) : std::nullopt;
  WarnOnce("containers get no hook", AddContainerHook(host_, branch, *files));
  return files;
}

bool Inspector::NeedsTest(const NodeGpu& gpu) const {
  return settings_.offers && !gpu.fault && gpu.rival.empty() && !memory_.tested.contains(gpu.uuid);
}

live::Attempt Inspector::ValidateGpus() {
  // Each time, since a container cannot start if a file that it is to get has gone.
  Result<DriverFiles> files = FindFiles();
  if (!files) {
    const std::string advice = state_.validated() ? "; if the driver was upgraded, load it and restart the agent" : "";
    for (NodeGpu& gpu : state_.gpus) gpu.invalid = files.error().message + advice;
    co_return std::unexpected(files.error());
  }
  state_.driver = *std::move(files);
  StringMap<std::string> problems;
  std::vector<live::Attempt> tests;
  for (NodeGpu& gpu : state_.gpus) {
    const Result<DeviceNode> node = GpuDeviceNode(host_, state_.driver, gpu.minor);
    if (node) gpu.device_node = *node;
    gpu.graphics_nodes = GraphicsDeviceNodes(host_, gpu.pci_address);
    std::string& problem = problems[gpu.uuid] = node ? gpu.fabric_problem : node.error().message;
    if (problem.empty() && memory_.owed_mig_mode.contains(gpu.uuid))
      problem = session_->unfit.try_emplace(gpu.uuid, "its MIG mode is not back").first->second;
    if (problem.empty() && NeedsTest(gpu) && loop_.Elapsed() >= session_->next_test[gpu.uuid])
      tests.push_back(TestCuda(gpu));
  }
  co_await live::All(&loop_, std::move(tests));
  for (NodeGpu& gpu : state_.gpus) {
    gpu.invalid = problems[gpu.uuid];
    if (gpu.invalid.empty() && NeedsTest(gpu))
      gpu.invalid = session_->unfit.try_emplace(gpu.uuid, kUntested).first->second;
  }
  if (std::ranges::any_of(state_.gpus, &std::string::empty, &NodeGpu::invalid)) co_return Result<>();
  co_return Fail(fmt::format("{}: {}", state_.gpus.front().name(), state_.gpus.front().invalid));
}

live::Attempt Inspector::TestCuda(NodeGpu gpu) {
  std::function<Result<cuda::Verdict>()> test = [host = host_, driver = state_.driver, library = state_.nvml, gpu] {
    if (!gpu.mig_enabled) {
      // A context would take memory from those who use the GPU.
      return cuda::RunProbe(host, driver,
                            {.test = library->HasProcesses(gpu.uuid) ? "start" : "kernel", .uuid = gpu.uuid});
    }
    const auto made = std::ranges::find_if(gpu.instances, [](const auto& each) { return !each.uuid.empty(); });
    return made == gpu.instances.end() ? cuda::Verdict()
                                       : cuda::RunProbe(host, driver, {.test = "start", .uuid = made->uuid});
  };
  const Result<cuda::Verdict> verdict = co_await session_->tests[gpu.uuid].Run(loop_, kLongestTest, std::move(test));
  if (!verdict || verdict->outcome == cuda::Verdict::Outcome::kFailed) {
    session_->unfit[gpu.uuid] = verdict ? verdict->detail : verdict.error().message;
    session_->next_test[gpu.uuid] = loop_.Elapsed() + kRetestPause;
    co_return Result<>();
  }
  if (verdict->outcome == cuda::Verdict::Outcome::kSkipped)
    LogWarning(fmt::format("{} is offered untested: {}", gpu.name(), verdict->detail));
  session_->unfit.erase(gpu.uuid);
  memory_.tested.insert(gpu.uuid);
  co_return Result<>();
}

void Inspector::Reach(Step step, const std::string& obstacle) {
  if (state_.step == step && state_.obstacle == obstacle) return;
  state_.step = step;
  state_.obstacle = obstacle;
  if (!obstacle.empty()) LogInfo("offering no GPU: " + obstacle);
  Announce();
}

void Inspector::WarnOnce(const std::string& subject, const Result<>& outcome) {
  const std::string cause = outcome ? "" : outcome.error().message;
  if (std::exchange(warned_[subject], cause) != cause && !outcome) LogWarning(subject + ": " + cause);
}

void Inspector::Settle() {
  for (NodeGpu& gpu : state_.gpus) {
    const NodeGpu before = gpu;
    if (session_->health) gpu.fault = session_->health->FaultOf(gpu);
    gpu.cordoned = memory_.cordoned.contains(gpu.name());
    gpu.rival = rivals_.Of(gpu.uuid);
    LogChanges(before, gpu);
  }
  if (memory_ != stored_ && (!state_.gpus.empty() || memory_.released != stored_.released)) {
    stored_ = memory_;
    if (const Result<> kept = RememberNode(host_, memory_); !kept) LogWarning(kept.error().message);
  }
  if (state_.gpus == announced_) return;
  announced_ = state_.gpus;
  Announce();
}

void Inspector::Announce() { announcement_ = loop_.Post(changed_); }

}  // namespace berth::agent
