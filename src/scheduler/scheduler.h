#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "core/engine/effects.h"
#include "core/engine/job_view.h"
#include "core/engine/overview.h"
#include "k8s/client/loop.h"
#include "k8s/client/transport.h"
#include "k8s/runtime/controller.h"
#include "model/usage/record.h"
#include "scheduler/inputs/config.h"

namespace berth::scheduler {

// The live loop: it feeds the engine from the cluster, carries out its effects and reports status. It starts from
// fresh lists when made, so make it only once this process leads. Destroying it stops all writing at once.
class Scheduler {
 public:
  static constexpr Duration kStopLimit = std::chrono::seconds(7);

  struct Options {
    // Logs its decisions in place of carrying them out, and runs no controller.
    bool shadow = false;
    live::Dial dial;
    // Called for each pod that it has evicted, or would have if eviction were not reportOnly.
    std::function<void(const core::Eviction&, bool report_only)> evicted;
  };

  // `loop` and `transport` must outlive it.
  Scheduler(kube::Loop& loop, kube::Transport& transport, Config config, Options options);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler();

  void SetConfig(Config config);
  // Whether every list is in, so that it decides.
  [[nodiscard]] bool ready() const;
  // Whether, besides, its watches are unbroken.
  [[nodiscard]] bool current() const;
  [[nodiscard]] bool shadow() const { return options_.shadow; }
  // The pods that it has placed, and has yet to bind.
  [[nodiscard]] size_t backlog() const;
  // The engine's Describe, DescribeQueues and DescribeJobs. Only while it is ready.
  [[nodiscard]] core::Overview Overview();
  [[nodiscard]] std::vector<core::QueueView> Queues();
  [[nodiscard]] std::vector<core::JobView> Jobs();
  // Valid until the loop goes on.
  [[nodiscard]] const usage::Records& usage_records() const;

  // Decides no more, finishes or undoes what it has begun, and sends the events that it owes. Calls `done` from the
  // loop after that, or after kStopLimit.
  void Stop(std::function<void()> done);

 private:
  class Machine;

  void Begin();

  kube::Loop& loop_;
  kube::Transport& transport_;
  Config config_;
  Options options_;
  std::unique_ptr<Machine> machine_;
  bool restarting_ = false;
  bool stopping_ = false;
  kube::Handle restart_;
};

}  // namespace berth::scheduler
