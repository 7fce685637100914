#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/engine/engine.h"
#include "core/engine/overview.h"
#include "core/usage/history.h"
#include "model/workload/offline.h"

namespace berth::inspect {

// A cluster at one moment, for an engine to decide on without writing anything.
struct Snapshot {
  workload::OfflineCluster cluster;
  core::Policy policy;
  Instant now;
  // Empty unless it was read from a cluster.
  core::Past past;
};

// The policy is that of `config_file`, or if that is empty the one that the scheduler has left on the root Queue, over
// the defaults of Volcano's ConfigMap.
Result<Snapshot> TakeSnapshot(api::Manifests manifests, const std::string& config_file, Instant now,
                              const std::function<void(const std::string&)>& warn);

// Puts the objects into the engine and takes its next step, with the claims freed that it would free.
std::vector<core::Effects> Rehearse(core::Engine& engine, std::vector<api::Object> objects, Instant now);

// With no decision made.
core::Overview AsItStands(Snapshot snapshot);

// Calls `visit` with each object of that type.
template <typename T, typename Visit>
void ForEach(const std::vector<api::Object>& objects, const Visit& visit) {
  for (const api::Object& object : objects) {
    if (const T* each = std::get_if<T>(&object)) visit(*each);
  }
}

}  // namespace berth::inspect
