#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/string_map.h"
#include "base/time.h"

// What the engine knows that the ledger of usage needs.
namespace berth::core {

struct PodUse {
  struct Part {
    // A claim that other pods may name too. Empty for what is the pod's alone.
    std::string claim;
    // In thousandths, by model, such as "nvidia-h100-80gb-hbm3". Empty while a claim has no allocation.
    StringMap<int64_t> gpus;
  };

  // Equal for the pods of one job, and for no others.
  std::string job;
  std::string job_name;
  // Its gang's name. Empty for a pod alone.
  std::string group;
  std::string queue;
  std::string user;
  Instant submitted;
  // None if no queue pays for the pod.
  std::vector<Part> parts;
  // Since when its queue has not paid for it, because its node is silent.
  std::optional<Instant> lost;
};

// A job that has a pod which has not ended, or a PodGroup.
struct OpenJob {
  // As in PodUse.
  std::string job;
  bool has_pods = false;
};

}  // namespace berth::core
