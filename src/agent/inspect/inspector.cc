#include "agent/inspect/inspector.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "agent/inspect/toolkit.h"
#include "agent/node/collections.h"
#include "base/log.h"
#include "base/text.h"
#include "k8s/api/object.h"
#include "model/gpu_reports/node_keys.h"

namespace berth::agent {
namespace {

constexpr Duration kInspectionTick = std::chrono::milliseconds(500);
constexpr Duration kRivalsPause = std::chrono::seconds(2);
// NVIDIA's operator sets it to something other than "true" while it replaces the driver.
constexpr std::string_view kClientLabel = "nvidia.com/gpu.deploy.client";
constexpr std::string_view kReplicasLabel = "berth.dev/gpu-replicas";

void LogChanges(const NodeGpu& before, const NodeGpu& gpu) {
  const std::string name = fmt::format("{} ({})", gpu.name(), gpu.uuid);
  if (gpu.fault && gpu.fault != before.fault) LogWarning(fmt::format("{} has failed: {}", name, gpu.fault->Describe()));
  if (!gpu.fault && before.fault) LogInfo(name + " is sound again");
  if (gpu.cordoned != before.cordoned) LogInfo(name + (gpu.cordoned ? " is cordoned" : " is uncordoned"));
  if (!gpu.rival.empty() && before.rival.empty()) LogWarning(name + " is left to " + gpu.rival);
  if (!gpu.repairs.empty() && gpu.repairs != before.repairs) {
    const Repair& last = gpu.repairs.back();
    LogInfo(fmt::format("{}: repair of {}: {} {}", name, last.fault,
                        Repair::kOutcomeWords.at(std::to_underlying(last.outcome)), last.detail));
  }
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
      stored_(memory_),
      boot_id_(host.BootId()) {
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
    if (session_->health && session_->looking.empty()) session_->looking.Start(FindResettable());
  }
  if (session_->health) session_->health->Tick();
  TakeTurn();
  if (!state_.released && !resetting_ && session_->bring_up.empty() && loop_.Elapsed() >= next_survey_)
    session_->bring_up.Start(BringUp());
  if (!state_.validated() && session_->survey.IsOverdue(loop_, settings_.driver_timeout)) {
    state_.inspected = true;
    state_.driver_hung = state_.gpus.empty();
    Reach(Step::kDriver, "NVIDIA's driver has not answered in " + FormatDuration(settings_.driver_timeout));
  }
  Settle();
}

void Inspector::CloseDriver() {
  session_ = std::make_unique<Session>();
  state_.nvml.reset();
}

void Inspector::ReleaseDriver() {
  state_.released = memory_.released;
  next_survey_ = {};
  if (!state_.released) return Reach(state_.gpus.empty() ? Step::kDriver : Step::kPublication, "");
  CloseDriver();
  memory_.ForgetDriver();
  const std::string why =
      fmt::format("the agent has let go of the driver, for an upgrade or since the label {} is not true", kClientLabel);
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

// To uncordon a GPU is to say that it has been seen to.
void Inspector::Uncordon(NodeGpu& gpu) {
  memory_.faults.erase(gpu.uuid);
  memory_.owed_mig_mode.erase(gpu.uuid);
  memory_.tested.erase(gpu.uuid);
  session_->next_test.erase(gpu.uuid);
  layout_failures_.erase(gpu.uuid);
  if (gpu.fault && !gpu.repairs.empty())
    HistoryOf(gpu.uuid).Add(gpu.fault->Describe(), tuning::Remedy::kNone, Repair::Outcome::kCleared);
  if (settings_.offers && gpu.invalid.empty()) gpu.invalid = kUntested;
  next_survey_ = {};
}

void Inspector::NoteLabels(const api::Labels& labels) {
  const auto value_of = [&](std::string_view key, const char* fallback) {
    const std::string* value = Find(labels, key);
    return value == nullptr ? fallback : *value;
  };
  using TurnStep = tuning::Turn::Step;
  const bool upgrading = turn_ && (turn_->step == TurnStep::kReleasing || turn_->step == TurnStep::kReplacing);
  memory_.released = upgrading || value_of(kClientLabel, "true") != "true";

  // A mistake in it changes nothing.
  const std::string replicas = value_of(kReplicasLabel, "");
  const int64_t count = ParseWholeNumber(replicas).value_or(0);
  const bool valid = replicas.empty() || (count >= 1 && count <= kMostReplicas);
  if (valid) memory_.replicas = replicas;
  WarnOnce(fmt::format("the label {}", kReplicasLabel),
           valid ? Result<>() : Fail(fmt::format("{} is not a number from 1 to {}", replicas, kMostReplicas)));

  const std::string layout = value_of(kMigLayoutLabel, "");
  if (std::exchange(memory_.layout_name, layout) == layout) return;
  memory_.layouts.clear();
  layout_failures_.clear();
  state_.layout_failure.clear();
  if (!state_.layout_state.empty()) state_.layout_state = "pending";
  next_survey_ = {};
}

void Inspector::PutNode(api::Json node) {
  api::Meta meta = api::MetaOf(api::DecodeOrThrow({.api_version = "v1", .kind = "Node"}, node));
  std::set<std::string> cordoned;
  for (const auto& [key, reason] : meta.annotations) {
    if (key.starts_with(gpu_reports::kCordonPrefix)) cordoned.insert(key.substr(gpu_reports::kCordonPrefix.size()));
  }
  for (NodeGpu& gpu : state_.gpus) {
    if (memory_.cordoned.contains(gpu.name()) && !cordoned.contains(gpu.name())) Uncordon(gpu);
  }
  turn_ = tuning::TurnOf(meta.annotations);
  NoteLabels(meta.labels);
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
    if (session_->health) gpu.fault = JudgeGpu(gpu);
    if (const std::vector<Repair>* repairs = Find(memory_.repairs, gpu.uuid)) gpu.repairs = *repairs;
    gpu.replicas =
        gpu.mig_enabled || !settings_.offers ? 1 : ParseWholeNumber(memory_.replicas).value_or(settings_.replicas);
    gpu.single_strategy = gpu.mig_enabled && settings_.single_strategy;
    gpu.cordoned = memory_.cordoned.contains(gpu.name());
    gpu.rival = rivals_.Of(gpu.uuid);
    LogChanges(before, gpu);
  }
  if (memory_ != stored_ && (!state_.gpus.empty() || memory_.released != stored_.released)) {
    stored_ = memory_;
    if (const Result<> kept = RememberNode(host_, memory_); !kept) LogWarning(kept.error().message);
  }
  // The request for a reset stands while the driver is closed for it.
  if (std::optional<tuning::Upkeep> upkeep = UpkeepNow(); !resetting_ && upkeep != state_.upkeep) {
    state_.upkeep = std::move(upkeep);
    Announce();
  }
  if (state_.gpus == announced_) return;
  announced_ = state_.gpus;
  Announce();
}

NodeGpu* Inspector::FindGpu(const std::string& uuid) {
  const auto found = std::ranges::find(state_.gpus, uuid, &NodeGpu::uuid);
  return found == state_.gpus.end() ? nullptr : &*found;
}

void Inspector::Announce() { announcement_ = loop_.Post(changed_); }

}  // namespace berth::agent
