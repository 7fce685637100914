#include "core/engine/report/job_views.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "model/workload/accelerators.h"
#include "model/workload/adapters/adapter.h"
#include "model/workload/requests.h"

namespace berth::core {
namespace {

struct Identity {
  std::string kind;
  std::string name;
};

Identity KindAndNameOf(const GangInfo& gang) {
  using Source = workload::GangKey::Source;
  const Pod* pod = gang.members.empty() ? nullptr : *gang.members.begin();
  if (pod != nullptr && pod->membership.adapter != nullptr && !pod->membership.workload.empty()) {
    return {.kind = std::string(pod->membership.adapter->kind), .name = pod->membership.workload};
  }
  if (gang.object && gang.object->meta.controller) {
    const api::Owner& owner = *gang.object->meta.controller;
    return {.kind = owner.kind, .name = owner.name};
  }
  if (gang.key.source == Source::kWorkload) return {.kind = gang.key.kind, .name = gang.key.name};
  if (gang.key.source != Source::kLonePod) return {.kind = "PodGroup", .name = gang.key.name};
  if (pod == nullptr || !pod->object.meta.controller) return {.kind = "Pod", .name = gang.key.name};
  const api::Owner& owner = *pod->object.meta.controller;
  const std::string* hash = Find(pod->object.meta.labels, "pod-template-hash");
  if (owner.kind != "ReplicaSet" || hash == nullptr || !owner.name.ends_with("-" + *hash)) {
    return {.kind = owner.kind, .name = owner.name};
  }
  return {.kind = std::string(workload::kDeployment),
          .name = owner.name.substr(0, owner.name.size() - hash->size() - 1)};
}

std::string_view PodStateOf(const Pod& pod) {
  const api::Pod& object = pod.object;
  if (object.finished()) return object.phase == api::Pod::Phase::kFailed ? "Failed" : "Succeeded";
  if (object.meta.deleted) return "Terminating";
  if (pod.pending()) return "Waiting";
  return object.phase == api::Pod::Phase::kPending ? "Starting" : "Running";
}

// A pod that is gated, or otherwise blocked, has no shape.
int64_t AskedGpus(const Pod& pod) {
  if (!pod.blocker && pod.shape) return pod.accelerators();
  Quantity count;
  for (const auto& [name, amount] : workload::EffectiveRequests(pod.object.spec)) {
    if (workload::NamesAnAccelerator(name)) count += amount;
  }
  for (const Claim* claim : pod.claims) {
    if (claim->demand && claim != pod.extended) count += Quantity::Units(devices::NominalDevices(*claim->demand));
  }
  // No real pod comes near the bound, which keeps sums in range.
  return std::min(count, Quantity::Units(1'000'000)).MilliValue();
}

int64_t NeededGpus(const GangInfo& gang, const ResourceNames& names) {
  if (gang.filing.equals != nullptr) return gang.filing.equals->ask.gpus;
  int64_t gpus = 0;
  for (const Pod* pod : gang.members) {
    if (pod->pending()) gpus += AskedGpus(*pod);
  }
  return std::max(gpus, gang.needs_admission() ? AcceleratorsIn(names, gang.min_resources).MilliValue() : 0);
}

void AddPod(const Pod& pod, JobView& job) {
  const std::optional<api::Owner>& owner = pod.object.meta.controller;
  job.pods.push_back({.name = pod.name(),
                      .owner = owner && owner->name != job.name ? owner->name : "",
                      .node = pod.assumed ? pod.assumed->node : pod.object.spec.node_name,
                      .state = PodStateOf(pod)});
  if (pod.Has(State::kBound) || pod.Has(State::kAssumed)) {
    job.started = std::min(job.started.value_or(pod.started), pod.started);
  }
}

}  // namespace

std::vector<JobView> JobViewsOf(Context& context) {
  // A pod may have the name of a job.
  std::map<std::tuple<std::string, std::string, bool>, JobView> jobs;
  for (const auto& [key, gang] : context.cache.gangs().all()) {
    if (gang.queue == nullptr || (gang.members.empty() && !gang.object)) continue;
    const Identity identity = KindAndNameOf(gang);
    JobView& job = jobs[{key.ns, identity.name, identity.kind == "Pod"}];
    if (job.gangs.empty()) {
      job = {.ns = key.ns,
             .name = identity.name,
             .kind = identity.kind,
             .queue = gang.queue->name,
             .user = gang.user.empty() ? key.ns : gang.user,
             .created = gang.created};
    }
    job.created = std::min(job.created, gang.created);
    job.needed_gpus += NeededGpus(gang, context.ledger.names());
    job.gangs.push_back(key);
    for (const Pod* pod : gang.members) AddPod(*pod, job);
  }
  std::vector<JobView> sorted;
  sorted.reserve(jobs.size());
  for (auto& [key, job] : jobs) sorted.push_back(std::move(job));
  return sorted;
}

}  // namespace berth::core
