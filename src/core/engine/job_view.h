#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "model/workload/membership.h"

namespace berth::core {

// A job as its owner knows it: the gangs of one workload, one group, or a pod alone. A copy, like those of overview.h.
struct JobView {
  struct Member {
    std::string name;
    // The name of its controller, if that is not the job's.
    std::string owner;
    // Empty while it waits.
    std::string node;
    // Waiting, Starting, Running, Terminating, Succeeded or Failed.
    std::string_view state;
  };

  std::string ns;
  std::string name;
  // "Pod" for a pod alone.
  std::string kind;
  // Those of its first gang.
  std::string queue;
  std::string user;
  Instant created;
  // The earliest start of the pods that are on nodes.
  std::optional<Instant> started;
  // In thousandths: what the next step of each of its waiting gangs takes.
  int64_t needed_gpus = 0;
  std::vector<workload::GangKey> gangs;
  std::vector<Member> pods;

  [[nodiscard]] bool lone() const { return kind == "Pod"; }
};

}  // namespace berth::core
