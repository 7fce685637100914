#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <set>
#include <utility>

#include "api/manifest.h"
#include "cli/commands.h"
#include "cli/plan_output.h"
#include "cmdline/report.h"
#include "core/engine/engine.h"
#include "jobs/offline.h"
#include "scheduler/config.h"
#include "scheduler/volcano_policy.h"
#include "workload/offline.h"

namespace berth::cli {
namespace {

struct PlanOptions {
  // Files, folders and "-".
  std::vector<std::string> files;
  // For objects that name no namespace.
  std::string ns = "default";
  // "text" or "json".
  std::string output = "text";
  // The scheduler's configuration file. Empty for the defaults.
  std::string config;
};

bool IsUnscheduled(const api::Pod& pod) { return pod.spec.node_name.empty() && !pod.finished() && !pod.meta.deleted; }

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
    if (!IsUnscheduled(*pod) || IsServed(*pod, policy)) continue;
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
    if (pod->spec.gates.empty() || !IsUnscheduled(*pod) || !IsServed(*pod, policy)) continue;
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
    for (const auto& [pod, reason, message] : evictions.evictions) {
      if (evictions.report_only) {
        cmdline::ReportWarning(
            fmt::format("pod {} would be evicted, but evictions are only reported: {}", pod.key(), message));
      } else {
        plan.evict[pod.key()] = {.reason = reason, .message = message};
      }
    }
  }
}

// Shows the engine what it would see once the release was written. Returns whether that is a change.
bool CarryOut(const core::ClaimRelease& release, core::Engine& engine) {
  const api::ResourceClaim* stored = engine.FindClaim(release.claim.key());
  if (stored == nullptr) return false;
  api::ResourceClaim claim = *stored;
  if (release.remove) {
    engine.Erase(claim);
    return true;
  }
  if (!claim.allocation) return false;
  claim.allocation.reset();
  claim.reserved_for.clear();
  claim.device_statuses.clear();
  claim.meta.resource_version += '1';
  engine.Put(std::move(claim));
  return true;
}

Plan MakePlan(workload::OfflineCluster cluster, const core::Policy& policy, Instant now) {
  Plan plan;
  RecordHeldPods(cluster, policy, plan);
  core::Engine engine(policy);
  for (api::Object& object : cluster.objects) engine.Put(std::move(object));
  for (bool changed = true; changed;) {
    const core::Effects effects = engine.Decide(now);
    RecordEffects(effects, plan);
    changed = false;
    for (const core::ClaimRelease& release : effects.releases) changed = CarryOut(release, engine) || changed;
  }
  const core::Report report = engine.TakeReport();
  for (const auto& [pod, reason, message] : report.waits) plan.wait[pod.key()] = {.reason = reason, .message = message};
  std::erase_if(plan.wait, [&](const auto& wait) { return plan.bind.contains(wait.first); });
  for (const core::QueueReport& queue : report.queues) {
    if (!queue.problem.empty()) cmdline::ReportWarning(fmt::format("Queue {}: {}", queue.queue.name, queue.problem));
  }
  for (const auto& [hypernode, status] : report.hypernodes) {
    if (!status.problem.empty())
      cmdline::ReportWarning(fmt::format("HyperNode {}: {}", hypernode.name, status.problem));
  }
  return plan;
}

int RunPlan(const PlanOptions& options) {
  Result<api::Manifests> manifests = jobs::ReadManifests(options.files, options.ns.empty() ? "default" : options.ns);
  if (!manifests) return cmdline::ReportFailure(manifests.error());
  for (const std::string& warning : manifests->warnings) cmdline::ReportWarning(warning);
  if (manifests->objects.empty()) cmdline::ReportWarning("the input has no object that bears on scheduling");

  const Instant now = std::chrono::floor<Duration>(std::chrono::system_clock::now());
  scheduler::VolcanoPolicy volcano([](const std::string& warning) { cmdline::ReportWarning(warning); });
  if (manifests->volcano_config) volcano.PutConfig(*manifests->volcano_config);
  workload::OfflineCluster cluster = workload::ApplyOffline(std::move(*manifests), now);
  for (const api::Object& object : cluster.objects) volcano.Put(object);
  const core::Policy defaults = volcano.Current().value_or(scheduler::Config{}).Over({});
  const Result<core::Policy> policy =
      options.config.empty() ? defaults : scheduler::LoadPolicy(options.config, defaults);
  if (!policy) return cmdline::ReportFailure(policy.error());

  WarnOfOtherSchedulers(cluster, *policy);
  WarnOfUnknownDevices(cluster);
  const Plan plan = MakePlan(std::move(cluster), *policy, now);

  const std::string text = options.output == "json" ? PlanAsJson(plan) : PlanAsText(plan);
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    return cmdline::ReportFailure({"cannot write to standard output"});
  }
  return cmdline::kExitSuccess;
}

}  // namespace

void AddPlan(cmdline::Command berth) {
  cmdline::Command command = berth.Add("plan", "Show what would start, wait and be evicted; needs no cluster");
  PlanOptions& options = command.Runs(RunPlan);
  command.Option("-f,--filename", options.files, "Manifests: YAML or JSON files, folders, or - for standard input")
      .Takes("FILE")
      .Required();
  command.Option("-n,--namespace", options.ns, "The namespace of objects that name none").Takes("NAME");
  command.Option("-o,--output", options.output, "The output format").OneOf({"text", "json"});
  command.Option("--config", options.config, "The scheduler's configuration file").Takes("FILE");
  command.Examples({"berth plan -f cluster.yaml -f job.yaml",
                    "kubectl get nodes,pods,queues,podgroups -A -o yaml | berth plan -f - -f job.yaml -o json"});
}

}  // namespace berth::cli
