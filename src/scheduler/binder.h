#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "core/engine/effects.h"
#include "scheduler/claim_steps.h"
#include "scheduler/context.h"
#include "scheduler/live_names.h"

namespace berth::scheduler {

// Carries out Starts, those of each namespace and queue in order, as fast as the write queue takes them:
//   1. every claim is created if need be, protected, allocated and reserved;
//   2. every volume is reserved, or its provisioning asked for;
//   3. devices meet their binding conditions, and volumes are bound;
//   4. every pod is bound.
// A failure up to 3 undoes the claims of the whole Start. A refusal in 4 undoes those of that pod alone.
class Binder {
 public:
  // Called for a binding that certainly did not happen, once its writes are undone.
  using OnFailed = std::function<void(const core::Binding&, std::string cause)>;

  Binder(Context context, OnFailed on_failed);

  void Add(core::Start start);
  void Release(core::ClaimRelease release);

  // Drops the Starts that have not begun. Those that have are finished, or undone where they would have to wait.
  void Stop();
  [[nodiscard]] bool idle() const { return pending_.empty() && running_.empty(); }
  // The pods that have been added, and have been neither bound nor given up.
  [[nodiscard]] size_t backlog() const { return backlog_; }

 private:
  struct Job {
    core::Start start;
    std::vector<ClaimWork> claims;
    Instant begun;
    std::string flow;
  };

  void OpenNext(const std::string& flow);
  Task<> Run(core::Start start, std::string flow);
  [[nodiscard]] Result<> CheckPods(const core::Start& start) const;
  [[nodiscard]] Result<> CheckPod(const core::Binding& binding) const;

  Attempt Prepare(Job* job);
  Attempt Reserve(ClaimWork* work, std::string_view flow);
  std::vector<Attempt> RequestVolumes(const core::Start& start);
  Attempt AwaitReadiness(Job* job);
  Result<bool> ClaimsAreReady(Job& job) const;
  [[nodiscard]] Result<bool> VolumesAreBound(const Job& job) const;
  Attempt CheckReach(const core::Binding* binding, const core::VolumeBinding* plan);
  Attempt Bind(const core::Binding* binding, std::string_view flow);

  Task<> Undo(Job* job, std::vector<Result<>> outcomes);
  Attempt Unreserve(ClaimWork work);
  Task<> Free(core::ClaimRelease release);
  Attempt TryToFree(core::ClaimRelease release);
  Attempt Disown(const api::Ref& pod, std::string claim);

  Context context_;
  OnFailed on_failed_;
  bool stopping_ = false;
  size_t backlog_ = 0;
  // By flow.
  StringMap<std::deque<core::Start>> pending_;
  // By claim, so that Starts that share one write it in the order in which they were decided.
  Turns turns_;
  TaskSet running_;
};

}  // namespace berth::scheduler
