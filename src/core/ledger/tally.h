#pragma once

#include <cstdint>
#include <vector>

#include "k8s/api/scheduling.h"
#include "model/workload/membership.h"

namespace berth::core {

// Counts pods towards a gang's minimum: in all, by role and by subgroup. Between adding a pod and removing it, the
// spec's subgroup policies must not change.
class Tally {
 public:
  void Add(const workload::Position& position, const api::PodGroupSpec& spec, int32_t count);

  [[nodiscard]] int32_t total() const { return total_; }
  [[nodiscard]] bool Met(const api::PodGroupSpec& spec) const;
  // At least as many pods as the minimum still needs, if it has no subgroups.
  [[nodiscard]] int64_t MostNeeded(const api::PodGroupSpec& spec) const;
  // Whether such a pod would count towards a role or a number of subgroups that is not yet met.
  [[nodiscard]] bool Wants(const workload::Position& position, const api::PodGroupSpec& spec) const;
  // How many pods the subgroup lacks to be whole. Zero for a pod that is in none.
  [[nodiscard]] int32_t Missing(const workload::Position& position, const api::PodGroupSpec& spec) const;
  // Whether some subgroup has pods, but too few.
  [[nodiscard]] bool HasPartialSubgroup() const;
  // The first part of the minimum that is not met, such as `2 of 3 pods of task "worker"`.
  [[nodiscard]] std::string DescribeShortfall(const api::PodGroupSpec& spec) const;

  bool operator==(const Tally&) const = default;

 private:
  [[nodiscard]] int32_t WholeSubgroups(size_t policy) const;

  int32_t total_ = 0;
  StringMap<int32_t> roles_;
  StringMap<int32_t> subgroups_;
  std::map<size_t, int32_t> whole_;
};

}  // namespace berth::core
