#pragma once

#include <memory>
#include <string>

#include "controllers/cleanup/activity.h"
#include "controllers/cleanup/surroundings.h"
#include "k8s/runtime/reconciler.h"

namespace berth::cleanup {

// Ends workloads of any kind, none of whose pods use their GPUs.
class GpuCleaner {
 public:
  GpuCleaner(const Surroundings& around, std::unique_ptr<PodActivitySource> source);

  // Takes a reading of every workload now, and again every poll.
  void Sweep();
  live::Reconciler& passes() { return passes_; }
  [[nodiscard]] bool idle() const { return passes_.idle(); }

 private:
  [[nodiscard]] Reading Read(const GpuHolders::Workload& workload) const;
  [[nodiscard]] Case CaseOf(const GpuHolders::Workload& workload) const;
  live::Task<live::Revisit> Pass(std::string uid);

  Surroundings around_;
  std::unique_ptr<PodActivitySource> source_;
  // What the last sweep found, by uid. A pass uses its case up.
  StringMap<std::optional<Case>> cases_;
  kube::Handle next_sweep_;
  live::Reconciler passes_;
};

}  // namespace berth::cleanup
