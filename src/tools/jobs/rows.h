#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/engine/namespace_view.h"
#include "tools/jobs/job.h"

namespace berth::workloads {

// One line of `berth jobs`.
struct Row {
  std::string ns;
  std::string name;
  std::string kind;
  std::string api_version;
  std::string queue;
  std::string user;
  // Running, Starting, Waiting, Held, Terminating or Finished.
  std::string state;
  std::string reason;
  int64_t gpus = 0;
  int64_t pods = 0;
  int64_t running_pods = 0;
  // From 1. Zero unless it waits in line.
  size_t place = 0;
  std::optional<Instant> estimated_start;
  Instant created;

  bool operator==(const Row&) const = default;
};

// Of berth's jobs, by namespace, state, queue and place. Without a `view`, places and queues are those that the
// scheduler has written on the objects. `queues` has those that namespaces name as their own.
std::vector<Row> RowsOf(const std::vector<Job>& jobs, const core::NamespaceView* view,
                        const StringMap<std::string>& queues);

}  // namespace berth::workloads
