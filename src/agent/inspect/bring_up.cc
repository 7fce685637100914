// The Inspector's steps from a bare node to GPUs that may be offered.
#include <fmt/format.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "agent/cuda/child.h"
#include "agent/inspect/driver.h"
#include "agent/inspect/inspector.h"
#include "agent/inspect/runtime.h"
#include "agent/node/gpu_direct.h"
#include "agent/runtime/hook.h"
#include "base/log.h"
#include "base/text.h"

namespace berth::agent {
namespace {

// Between surveys while something is amiss, and otherwise. The second finds a change of MIG mode.
constexpr Duration kBringUpPause = std::chrono::seconds(2);
constexpr Duration kSurveyPause = std::chrono::seconds(30);

constexpr Duration kRetestPause = std::chrono::seconds(5);
constexpr Duration kLongestTest = std::chrono::seconds(90);
// From this compute capability on, MIG mode ends when the driver is unloaded.
constexpr int kHopper = 9;

// Closing the driver can hang too. `token` is kept until it has closed.
std::shared_ptr<nvml::Library> ClosedAside(std::unique_ptr<nvml::Library> library, std::shared_ptr<bool> token) {
  return {library.release(), [token = std::move(token)](nvml::Library* done) mutable {
            std::thread([owned = std::unique_ptr<nvml::Library>(done), held = std::move(token)]() mutable {
              owned.reset();
            }).detach();
          }};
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

}  // namespace

live::Task<> Inspector::BringUp() {
  // Unless something brings it forward meanwhile.
  next_survey_ = Duration::max();
  co_await TakeSteps();
  const bool well = state_.validated() && state_.layout_state != "pending" &&
                    std::ranges::all_of(state_.gpus, &std::string::empty, &NodeGpu::invalid);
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
  std::function<Result<Opened>()> open = [host = host_, machine = state_.machine, token = driver_token_,
                                          direct = settings_.offers && settings_.gpu_direct]() -> Result<Opened> {
    Result<LoadedDriver> driver = LoadDriver(host, machine);
    if (!driver) return std::unexpected(driver.error());
    if (const Result<> loaded = LoadUnifiedMemoryModule(host); !loaded) LogWarning(loaded.error().message);
    // A driver's container loads its own modules.
    if (direct && driver->root == "/") {
      for (const std::string& failure : LoadGpuDirectModules(host))
        LogInfo("going without a part of GPUDirect: " + failure);
    }
    return Opened(ClosedAside(std::move(driver->nvml), token), driver->root);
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
        const Result<> enabled = library->SetMigMode(gpu.uuid, true);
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

void Inspector::Merge(nvml::Survey& survey) {
  memory_.Name(survey.gpus);
  for (const nvml::Gpu& gpu : survey.gpus) {
    // A survey that misses a GPU also misses its links, which must not rename the islands of the others.
    if (session_->watched.insert(gpu.uuid).second || survey.failures.empty()) MergeGpu(gpu, state_);
    memory_.in_mig_mode.erase(gpu.uuid);
    if (gpu.mig_enabled && gpu.compute_major >= kHopper) memory_.in_mig_mode.insert(gpu.uuid);
    if (gpu.mig_enabled || !settings_.offers) memory_.owed_mig_mode.erase(gpu.uuid);
  }
  std::ranges::sort(state_.gpus, {}, &NodeGpu::number);
  if (std::exchange(state_.undescribed, survey.failures) != survey.failures) Announce();
}

live::Attempt Inspector::FindGpus() {
  if (!state_.nvml) {
    const Result<> opened = co_await OpenDriver();
    if (!opened) co_return opened;
  }
  Result<nvml::Survey> survey = co_await SurveyGpus();
  state_.driver_hung = false;
  if (!survey) co_return std::unexpected(survey.error());
  Merge(*survey);
  if (survey->gpus.empty() && session_->watched.empty()) co_return Fail(WhyNoGpu(*survey));
  if (!session_->health) {
    session_->health.emplace(loop_, settings_, state_, memory_);
    session_->began = loop_.Elapsed();
  }
  co_await session_->health->AskNewGpus();
  if (!state_.validated()) rivals_.Look();
  Settle();
  co_await ArrangeMig();
  co_return Result<>();
}

Result<DriverFiles> Inspector::FindFiles() {
  Result<DriverFiles> files = FindDriverFiles(host_, state_.driver.root, state_.versions.driver);
  if (files && settings_.offers && settings_.gpu_direct) AddGpuDirectFiles(host_, *files);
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

}  // namespace berth::agent
