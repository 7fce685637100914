#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "agent/inspect/health.h"
#include "agent/inspect/memory.h"
#include "agent/inspect/rivals.h"
#include "agent/inspect/settings.h"
#include "agent/node/driver_lane.h"
#include "agent/node/host.h"
#include "agent/node/state.h"
#include "k8s/client/event_loop.h"
#include "k8s/runtime/watches.h"

namespace berth::agent {

// Why a GPU is invalid until its test has run.
inline constexpr const char* kUntested = "CUDA has not yet been tried on it";

// The one writer of the NodeState: takes the node through bring-up, and then follows its GPUs' health, cordons and
// rivals. bring_up.cc, layouts.cc and upkeep.cc each have a part of it.
class Inspector {
 public:
  // `changed` is called from the loop: once at the start, and after each change to the state.
  Inspector(kube::EventLoop& loop, live::Watches& watches, const Host& host, machine::Machine machine,
            InspectionSettings settings, std::function<void()> changed);

  [[nodiscard]] const NodeState& state() const { return state_; }
  void NotePublication(bool offering, const std::string& unpublished);

 private:
  void Tick();
  void PutNode(api::Json node);

  void ReleaseDriver();
  void CloseDriver();
  void NoteLabels(const api::Labels& labels);
  void Uncordon(NodeGpu& gpu);
  void GuardRuntime();
  live::Task<> BringUp();
  live::Task<> TakeSteps();
  live::Attempt OpenDriver();
  live::Task<Result<nvml::Survey>> SurveyGpus();
  live::Attempt FindGpus();
  void Merge(nvml::Survey& survey);
  live::Attempt ValidateGpus();
  live::Attempt TestCuda(NodeGpu gpu);
  [[nodiscard]] Result<DriverFiles> FindFiles();
  [[nodiscard]] bool NeedsTest(const NodeGpu& gpu) const;

  live::Task<> ArrangeMig();
  // Whether the GPU has the node's layout by the end.
  live::Task<Result<bool>> ArrangeGpu(std::string uuid);
  live::Task<Result<bool>> ChangeLayout(NodeGpu gpu, MigLayout layout, bool restoring);
  live::Task<Result<std::vector<nvml::MigInstance>>> ReadInstances(std::string uuid);
  // Whether no pod holds the GPU, and no process uses it.
  live::Task<bool> IsFree(NodeGpu gpu);

  // Does the agent's part of the node's turn.
  void TakeTurn();
  live::Task<> FindResettable();
  live::Task<> ResetGpus();
  live::Task<> Reboot();
  live::Task<> InstallDriver(std::string version);
  [[nodiscard]] RepairHistory HistoryOf(const std::string& uuid);
  [[nodiscard]] tuning::Remedy NextRemedy(const NodeGpu& gpu);
  // Its own fault, or that its history keeps it out. It notes in that history how a repair has ended.
  [[nodiscard]] std::optional<Fault> JudgeGpu(const NodeGpu& gpu);
  [[nodiscard]] std::optional<tuning::Upkeep> UpkeepNow();
  [[nodiscard]] NodeGpu* FindGpu(const std::string& uuid);

  void Reach(Step step, const std::string& obstacle);

  // Derives each GPU's fault, cordon and rival, and tells of whatever has changed.
  void Settle();
  void WarnOnce(const std::string& subject, const Result<>& outcome);
  void Announce();

  kube::EventLoop& loop_;
  const Host& host_;
  InspectionSettings settings_;
  std::function<void()> changed_;
  NodeState state_;
  Rivals rivals_;
  NodeMemory memory_;
  // As last stored, and as last announced.
  NodeMemory stored_;
  std::vector<NodeGpu> announced_;
  // The last warning on each subject, which is not repeated.
  StringMap<std::string> warned_;
  std::string boot_id_;
  // Each library that is open, or being opened or closed, has a copy.
  std::shared_ptr<bool> driver_token_ = std::make_shared<bool>();
  // Why the node's layout cannot be had, by UUID. Such a GPU is not tried again until the label changes.
  StringMap<std::string> layout_failures_;

  std::optional<tuning::Turn> turn_;
  // The last turn that was acted on, and what came of it.
  std::optional<tuning::Turn> answered_;
  std::string installed_driver_;
  std::string turn_failure_;
  bool resetting_ = false;
  DriverLane commands_;
  // The rest is of one loaded driver, and by UUID where it is of a GPU.
  struct Session {
    DriverLane survey;
    std::set<std::string> watched;
    StringMap<DriverLane> tests;
    // Why a GPU's MIG mode could not be restored, or its test failed, and when to test it again.
    StringMap<std::string> unfit;
    StringMap<Duration> next_test;
    std::optional<HealthWatch> health;
    // Since when it has had GPUs.
    Duration began{};
    StringMap<DriverLane> looks;
    // Those that await a reset and are free.
    std::set<std::string> resettable;
    live::TaskSet looking;
    live::TaskSet bring_up;
  };
  std::unique_ptr<Session> session_ = std::make_unique<Session>();
  Duration next_survey_{};
  Duration next_look_{};
  kube::Handle tick_;
  kube::Handle announcement_;
  live::TaskSet acting_;
};

}  // namespace berth::agent
