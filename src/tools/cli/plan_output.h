#pragma once

#include <string>
#include <vector>

#include "base/string_map.h"

namespace berth::cli {

// What `berth plan` found. Each map is by "namespace/name".
struct Plan {
  static constexpr const char* kAdmitted = "Admitted";

  struct Device {
    std::string claim;
    std::string request;
    std::string driver;
    std::string pool;
    std::string name;
  };
  struct Place {
    std::string node;
    std::vector<Device> devices;
  };
  struct Cause {
    std::string reason;
    std::string message;
    // Of an eviction that comes later: the time by which it does.
    std::string by;
    // Of a move: the pod's new node.
    std::string to;
  };

  StringMap<Place> bind;
  StringMap<Cause> evict;
  StringMap<Cause> later;
  StringMap<Cause> wait;
  // The jobs that make no pods until they are admitted. The reason is kAdmitted for those that would be.
  StringMap<Cause> jobs;
};

std::string PlanAsJson(const Plan& plan);
// An aligned table for each map that is not empty, then the totals.
std::string PlanAsText(const Plan& plan);

}  // namespace berth::cli
