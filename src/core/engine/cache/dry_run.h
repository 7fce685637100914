#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>

#include "core/engine/cache/cache.h"

namespace berth::core {

// For its life, a gang that has pod sets and no assigned pod has placeholders in place of its members, so that whatever
// places pods or makes room for them works on it unchanged. Placeholders that are then among the gang's held units stay
// until the nomination is dropped. It must not begin or end during a trial.
class DryRun {
 public:
  DryRun(Cache& cache, GangInfo& gang);
  DryRun(const DryRun&) = delete;
  DryRun& operator=(const DryRun&) = delete;
  ~DryRun();

 private:
  void SwapMembers();

  Cache& cache_;
  GangInfo& gang_;
  // Of the pods that are not on stage.
  std::set<Pod*, PodsByName> members_;
  std::map<Batch::Key, Batch> waiting_;
  size_t blocked_ = 0;
  std::optional<Refusal> obstacle_;
};

}  // namespace berth::core
