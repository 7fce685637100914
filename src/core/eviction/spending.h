#pragma once

#include <cstdint>
#include <unordered_map>
#include <utility>

#include "core/eviction/vacancy.h"

namespace berth::core {

// How much of an allowance, such as a disruption budget, the pods that are out of a Vacancy have used.
class Spending {
 public:
  explicit Spending(Quantity allowance) : allowance_(allowance) {}

  // Pods are put back without a word, so they are looked for only when the allowance seems to have run out.
  bool Allows(Quantity more, const Vacancy& vacancy) {
    if (spent_ + more > allowance_ && std::exchange(exact_at_, vacancy.returns()) != vacancy.returns()) {
      std::erase_if(pods_, [&](const auto& entry) {
        if (entry.first->assignment) spent_ -= entry.second;
        return entry.first->assignment.has_value();
      });
    }
    return spent_ + more <= allowance_;
  }

  // For a pod that is being taken out.
  void Add(const Pod& pod, Quantity amount) {
    if (pods_.emplace(&pod, amount).second) spent_ += amount;
  }

 private:
  Quantity allowance_;
  Quantity spent_;
  std::unordered_map<const Pod*, Quantity> pods_;
  uint64_t exact_at_ = 0;
};

}  // namespace berth::core
