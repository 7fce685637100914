#include "agent/inspect/inspector.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "agent/inspect/toolkit.h"
#include "agent/node/collections.h"
#include "base/log.h"
#include "k8s/api/object.h"
#include "model/gpu_reports/node_keys.h"

namespace berth::agent {
namespace {

constexpr Duration kInspectionTick = std::chrono::milliseconds(500);
constexpr Duration kRivalsPause = std::chrono::seconds(2);
// NVIDIA's operator sets it to something other than "true" while it replaces the driver.
constexpr std::string_view kClientLabel = "nvidia.com/gpu.deploy.client";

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
    state_.driver_hung = state_.gpus.empty();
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
