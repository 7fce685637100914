#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "core/engine/engine.h"
#include "model/workload/gates.h"
#include "model/workload/offline.h"
#include "model/workload/pod_sets.h"
#include "tools/cli/cluster_input.h"
#include "tools/cli/commands.h"
#include "tools/cli/plan_output.h"
#include "tools/cmdline/report.h"
#include "tools/cmdline/table.h"
#include "tools/why/consult.h"
#include "tools/why/look_ahead.h"
#include "tools/why/target.h"

namespace berth::cli {
namespace {

struct PlanOptions {
  ClusterInput input;
  bool live = false;
  // "text" or "json".
  std::string output = "text";
};

bool IsServed(const api::Pod& pod, const core::Policy& policy) {
  return std::ranges::find(policy.scheduler_names, pod.spec.scheduler_name) != policy.scheduler_names.end();
}

std::vector<const api::Pod*> PodsOf(const workload::OfflineCluster& cluster) {
  std::vector<const api::Pod*> pods;
  for (const api::Object& object : cluster.objects) {
    if (const auto* pod = std::get_if<api::Pod>(&object)) pods.push_back(pod);
  }
  for (const auto& rejection : cluster.rejections) pods.push_back(&rejection.pod);
  return pods;
}

void WarnOfOtherSchedulers(const workload::OfflineCluster& cluster, const core::Policy& policy) {
  std::set<std::string_view> names;
  size_t count = 0;
  for (const api::Pod* pod : PodsOf(cluster)) {
    if (!inspect::AwaitsNode(*pod) || IsServed(*pod, policy)) continue;
    names.insert(pod->spec.scheduler_name);
    ++count;
  }
  if (count == 0) return;
  cmdline::ReportWarning(
      fmt::format("passed over {} pending {} of another scheduler ({}); spec.schedulerName must be {}", count,
                  count == 1 ? "pod" : "pods", fmt::join(names, ", "), fmt::join(policy.scheduler_names, " or ")));
}

// Only a claim's allocation says which devices a running pod holds.
void WarnOfUnknownDevices(const workload::OfflineCluster& cluster) {
  std::set<std::string> allocated;
  for (const api::Object& object : cluster.objects) {
    const auto* claim = std::get_if<api::ResourceClaim>(&object);
    if (claim != nullptr && claim->allocation) allocated.insert(claim->meta.key());
  }
  std::vector<const api::Pod*> pods = PodsOf(cluster);
  std::erase_if(pods, [&](const api::Pod* pod) {
    return pod->spec.node_name.empty() || pod->finished() ||
           std::ranges::all_of(pod->spec.claims, [&](const api::PodClaim& claim) {
             return claim.skipped || allocated.contains(api::KeyOf(pod->meta.ns, claim.claim_name));
           });
  });
  if (pods.empty()) return;
  cmdline::ReportWarning(
      fmt::format("no allocated ResourceClaim was given for the running pod {}{}; such devices count as free",
                  pods.front()->meta.key(), pods.size() > 1 ? fmt::format(" and {} more", pods.size() - 1) : ""));
}

// The waits that an API server decides on, before any scheduler sees the pod.
void RecordHeldPods(const workload::OfflineCluster& cluster, const core::Policy& policy, Plan& plan) {
  for (const api::Pod* pod : PodsOf(cluster)) {
    if (!workload::IsGated(*pod) || !inspect::AwaitsNode(*pod) || !IsServed(*pod, policy)) continue;
    plan.wait[pod->meta.key()] = {
        .reason = "SchedulingGated",
        .message = fmt::format("held by the scheduling gates {}", fmt::join(pod->spec.gates, ", "))};
  }
  for (const auto& [pod, cause] : cluster.rejections) {
    if (!IsServed(pod, policy)) continue;
    plan.wait[pod.meta.key()] = {.reason = "Rejected", .message = "an API server would not create this pod: " + cause};
  }
}

void RecordEffects(const core::Effects& effects, Plan& plan) {
  for (const core::Collision& collision : effects.collisions) cmdline::ReportWarning(collision.message);
  for (const core::Start& start : effects.starts) {
    for (const core::Binding& binding : start.bindings) {
      Plan::Place& place = plan.bind[binding.pod.key()];
      place.node = binding.node;
      for (const core::ClaimUse& use : binding.claims) {
        for (const api::DeviceResult& result : use.allocation->results) {
          place.devices.push_back({.claim = use.claim.name,
                                   .request = result.request,
                                   .driver = result.driver,
                                   .pool = result.pool,
                                   .name = result.device});
        }
      }
    }
  }
  for (const core::EvictionPlan& evictions : effects.evictions) {
    for (const core::Eviction& eviction : evictions.evictions) {
      if (evictions.report_only) {
        cmdline::ReportWarning(fmt::format("pod {} would be evicted, but evictions are only reported: {}",
                                           eviction.pod.key(), eviction.message));
      } else {
        plan.evict[eviction.pod.key()] = {.reason = eviction.reason, .message = eviction.message};
      }
    }
  }
}

// The names of the jobs that make no pods until they are admitted, by the keys of their PodGroups.
StringMap<std::string> UnadmittedJobs(const workload::OfflineCluster& cluster) {
  StringMap<std::string> jobs;
  inspect::ForEach<api::PodGroup>(cluster.objects, [&](const api::PodGroup& group) {
    const api::Meta& meta = group.meta;
    if (meta.annotations.contains(workload::kPodSets) &&
        (group.status.phase.empty() || group.status.phase == "Pending")) {
      jobs[meta.key()] = api::KeyOf(meta.ns, meta.controller ? meta.controller->name : meta.name);
    }
  });
  for (const api::Pod* pod : PodsOf(cluster)) {
    const workload::GangKey gang = workload::MembershipOf(*pod, nullptr).gang;
    if (gang.source == workload::GangKey::Source::kPodGroup && !pod->finished())
      jobs.erase(api::KeyOf(gang.ns, gang.name));
  }
  return jobs;
}

void RecordJobs(const StringMap<std::string>& jobs, const core::Report& report, const core::Overview& overview,
                Plan& plan) {
  for (const auto& [group, status] : report.groups) {
    const std::string* job = Find(jobs, group.ref.key());
    if (job == nullptr || status.phase != "Inqueue") continue;
    plan.jobs[*job] = {.reason = Plan::kAdmitted, .message = "its pods would be made, and nodes kept for them"};
  }
  for (const core::WaitView& wait : overview.waits) {
    const std::string* job = Find(jobs, api::KeyOf(wait.gang.ns, wait.gang.name));
    if (job != nullptr) plan.jobs.try_emplace(*job, Plan::Cause{.reason = wait.reason, .message = wait.message});
  }
}

void RecordFuture(const inspect::LookAhead& ahead, Plan& plan) {
  for (const auto& [pod, later] : ahead.later()) {
    plan.later[pod] = {.reason = later.eviction.reason, .message = later.eviction.message, .by = FormatTime(later.by)};
  }
  for (const auto& [pod, node] : ahead.new_nodes()) {
    for (StringMap<Plan::Cause>* causes : {&plan.evict, &plan.later}) {
      if (Plan::Cause* cause = Find(*causes, pod); cause != nullptr && cause->reason == "Moved") cause->to = node;
    }
  }
}

Plan MakePlan(inspect::Snapshot snapshot) {
  auto& [cluster, policy, now, past] = snapshot;
  inspect::LookAhead ahead(snapshot);
  Plan plan;
  RecordHeldPods(cluster, policy, plan);
  const StringMap<std::string> jobs = UnadmittedJobs(cluster);
  core::Engine engine(policy);
  engine.Recall(past);
  const std::vector<core::Effects> steps = inspect::Rehearse(engine, std::move(cluster.objects), now);
  for (const core::Effects& effects : steps) RecordEffects(effects, plan);
  const core::Report report = engine.TakeReport();
  for (const auto& [pod, reason, message] : report.waits) plan.wait[pod.key()] = {.reason = reason, .message = message};
  std::erase_if(plan.wait, [&](const auto& wait) { return plan.bind.contains(wait.first); });
  if (!jobs.empty()) RecordJobs(jobs, report, engine.Describe(now), plan);
  for (const core::QueueReport& queue : report.queues) {
    if (!queue.problem.empty()) cmdline::ReportWarning(fmt::format("Queue {}: {}", queue.queue.name, queue.problem));
  }
  for (const auto& [hypernode, status] : report.hypernodes) {
    if (!status.problem.empty())
      cmdline::ReportWarning(fmt::format("HyperNode {}: {}", hypernode.name, status.problem));
  }
  for (const auto& [reservation, status] : report.reservations) {
    for (const api::Condition& each : status.conditions) {
      if (each.type == "Ready" && each.status == "False")
        cmdline::ReportWarning(fmt::format("Reservation {}: {}", reservation.name, each.message));
    }
  }
  ahead.Play(engine, steps, now);
  RecordFuture(ahead, plan);
  return plan;
}

int RunPlan(const PlanOptions& options) {
  if (options.input.files.empty() && !options.live) {
    cmdline::ReportFailure({"--filename is required, unless --live is given"});
    return cmdline::kExitUsage;
  }
  Result<inspect::Snapshot> snapshot = options.input.Load(options.live);
  if (!snapshot && inspect::IsForbidden(snapshot.error())) {
    cmdline::ReportWarning("--live needs a view of the whole cluster. In one namespace, use berth submit --dry-run");
  }
  if (!snapshot) return cmdline::ReportFailure(snapshot.error());
  WarnOfOtherSchedulers(snapshot->cluster, snapshot->policy);
  WarnOfUnknownDevices(snapshot->cluster);
  const Plan plan = MakePlan(*std::move(snapshot));
  return cmdline::Print(options.output == "json" ? PlanAsJson(plan) : PlanAsText(plan));
}

}  // namespace

void AddPlan(cmdline::Command berth) {
  cmdline::Command command = berth.Add("plan", "Show what would start, wait and be evicted; changes nothing");
  PlanOptions& options = command.Runs(RunPlan);
  command
      .Option("-f,--filename", options.input.files, "Manifests: YAML or JSON files, folders, or - for standard input")
      .Takes("FILE");
  command.Switch("--live", options.live, "Start from the cluster as it is now, with the manifests applied on top");
  options.input.AddTo(command);
  command.Option("-o,--output", options.output, "The output format").OneOf({"text", "json"});
  command.Examples({"berth plan -f cluster.yaml -f job.yaml", "berth plan --live -f job.yaml",
                    "berth plan --live -f new-quota.yaml -o json"});
}

}  // namespace berth::cli
