// Reads a Job's spec, with the defaults and the structural checks of Volcano's webhook.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <utility>

#include "base/hash.h"
#include "k8s/api/decode.h"
#include "model/jobs/job.h"
#include "model/jobs/review.h"

namespace berth::jobs {
namespace {

// The most that Kubernetes supports in one cluster.
constexpr int32_t kMostReplicas = 150'000;
constexpr int32_t kDefaultMaxRetry = 3;

int32_t ReadCount(api::Json json, int32_t fallback = 0, int32_t most = INT32_MAX) {
  const int64_t count = json.Int(fallback);
  if (count < 0) json.Reject("must not be negative");
  if (count > most) json.Reject(fmt::format("must not be above {}", most));
  return static_cast<int32_t>(count);
}

std::optional<Duration> ReadSpan(api::Json json) {
  if (!json) return std::nullopt;
  const Result<Duration> span = ParseDuration(json.View());
  if (!span) json.Reject(span.error().message);
  return *span;
}

Policy ReadPolicy(api::Json json) {
  Policy policy{.exit_code = api::DecodeInt32(json["exitCode"]), .timeout = ReadSpan(json["timeout"])};
  std::vector<api::Json> events = json["events"].Items();
  if (!json["event"].View().empty()) events.push_back(json["event"]);
  for (const api::Json& each : events) {
    const std::optional<Event> event = EventNamed(each.View());
    if (!event) each.Reject(fmt::format("\"{}\" is not an event that a policy can have", each.View()));
    if (std::ranges::count(policy.events, *event) == 0) policy.events.push_back(*event);
  }
  if (json["exitCode"] && policy.exit_code == 0) json["exitCode"].Reject("0 is not a failure");
  if (events.empty() == (policy.exit_code == 0)) json.Reject("needs either events or an exitCode, and not both");
  const std::optional<Action> action = ActionNamed(json["action"].View());
  if (!action) json["action"].Reject(fmt::format("\"{}\" is not an action on a Job", json["action"].View()));
  policy.action = *action;
  return policy;
}

std::vector<Policy> ReadPolicies(api::Json json) {
  std::vector<Policy> policies;
  std::vector<Event> events;
  std::set<int32_t> exit_codes;
  for (const api::Json& item : json.Items()) {
    Policy policy = ReadPolicy(item);
    if (policy.exit_code != 0 && !exit_codes.insert(policy.exit_code).second) {
      item.Reject(fmt::format("an earlier policy has the exit code {}", policy.exit_code));
    }
    for (const Event event : policy.events) {
      if (std::ranges::count(events, event) > 0)
        item.Reject(fmt::format("an earlier policy has the event {}", NameOf(event)));
      events.push_back(event);
    }
    policies.push_back(std::move(policy));
  }
  if (events.size() > 1 && std::ranges::count(events, Event::kAny) > 0) json.Reject("the event * must stand alone");
  return policies;
}

std::string ReadTopology(api::Json json) {
  if (!json) return "";
  const std::string_view mode = json["mode"].View();
  if (!mode.empty() && mode != "hard" && mode != "soft") json["mode"].Reject("must be hard or soft");
  if (ReadCount(json["highestTierAllowed"], 0) > 0 && !json["highestTierName"].View().empty()) {
    json.Reject("give highestTierAllowed or highestTierName, not both");
  }
  return json.Dump();
}

Partitions ReadPartitions(api::Json json, int32_t replicas) {
  const int32_t total = ReadCount(json["totalPartitions"]);
  Partitions partitions{.size = ReadCount(json["partitionSize"]),
                        .minimum = ReadCount(json["minPartitions"], 0, total),
                        .topology_json = ReadTopology(json["networkTopology"])};
  if (partitions.size == 0 || int64_t{total} * partitions.size != replicas) {
    json.Reject(fmt::format("totalPartitions times partitionSize must be the task's replicas, {}", replicas));
  }
  return partitions;
}

Task ReadTask(api::Json json, size_t index, const api::Meta& job) {
  const api::Json pod = json["template"];
  if (!pod["spec"]) pod["spec"].Reject("is required");
  const api::Meta pod_meta{.ns = job.ns,
                           .labels = api::DecodeLabels(pod["metadata"]["labels"]),
                           .annotations = api::DecodeLabels(pod["metadata"]["annotations"])};
  Task task{.name = api::DecodeString(json["name"], fmt::format("default{}", index)),
            .replicas = ReadCount(json["replicas"], 0, kMostReplicas),
            .max_retry = api::DecodeInt32(json["maxRetry"]),
            .policies = ReadPolicies(json["policies"]),
            .topology_policy = api::DecodeChoice(json["topologyPolicy"], "",
                                                 {"none", "best-effort", "restricted", "single-numa-node"}),
            .template_json = pod.Dump(),
            .pod = api::DecodePod(pod, pod_meta).spec,
            .hostname = pod["spec"]["hostname"].String(),
            .subdomain = pod["spec"]["subdomain"].String()};
  if (task.max_retry == 0) task.max_retry = kDefaultMaxRetry;
  if (const api::Json policy = json["partitionPolicy"]) task.partitions = ReadPartitions(policy, task.replicas);
  const int32_t by_partitions = task.partitions ? task.partitions->minimum * task.partitions->size : 0;
  task.min_available = ReadCount(json["minAvailable"], by_partitions > 0 ? by_partitions : task.replicas);
  if (task.min_available > task.replicas) {
    json["minAvailable"].Reject(fmt::format("is above the task's replicas, {}", task.replicas));
  }
  RequireEditable(pod["spec"]);
  return task;
}

void ReadDependencies(api::Json json, const StringMap<size_t>& indexes, Task& task) {
  const std::string_view iteration = json["iteration"].View();
  task.depends_on_any = iteration == "any";
  if (!task.depends_on_any && !iteration.empty() && iteration != "all") json["iteration"].Reject("must be any or all");
  for (const api::Json& name : json["name"].Items()) {
    const size_t* other = Find(indexes, name.View());
    if (other == nullptr) name.Reject(fmt::format("there is no task \"{}\"", name.View()));
    task.depends_on.push_back(*other);
  }
}

void RejectCycles(api::Json json, const std::vector<Task>& tasks) {
  std::vector<size_t> unmet(tasks.size());
  std::vector<std::vector<size_t>> dependants(tasks.size());
  std::vector<size_t> reached;
  for (size_t i = 0; i < tasks.size(); ++i) {
    unmet[i] = tasks[i].depends_on.size();
    for (const size_t other : tasks[i].depends_on) dependants[other].push_back(i);
    if (unmet[i] == 0) reached.push_back(i);
  }
  while (!reached.empty()) {
    const size_t task = reached.back();
    reached.pop_back();
    for (const size_t dependant : dependants[task]) {
      if (--unmet[dependant] == 0) reached.push_back(dependant);
    }
  }
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (unmet[i] > 0) json.Items()[i]["dependsOn"].Reject("leads into a cycle");
  }
}

void ReadTasks(api::Json json, Job& job) {
  const std::vector<api::Json> items = json.Items();
  if (items.empty()) json.Reject("a Job needs at least one task");
  StringMap<size_t> indexes;
  int32_t replicas = 0;
  for (const api::Json& item : items) {
    Task task = ReadTask(item, job.tasks.size(), job.meta);
    if (!indexes.emplace(task.name, job.tasks.size()).second)
      item["name"].Reject(fmt::format("an earlier task is called \"{}\"", task.name));
    if (task.pod.priority_class.empty()) task.pod.priority_class = job.priority_class;
    replicas += task.replicas;
    job.tasks.push_back(std::move(task));
    if (replicas > kMostReplicas) json.Reject(fmt::format("make more than {} pods", kMostReplicas));
  }
  for (size_t i = 0; i < items.size(); ++i) ReadDependencies(items[i]["dependsOn"], indexes, job.tasks[i]);
  RejectCycles(json, job.tasks);
}

// It looks as random as Volcano's suffix, but a repeated creation finds the first.
std::string ClaimNameFor(const Job& job) {
  return fmt::format("{}-pvc-{:010x}{:02}", job.meta.name, Fingerprint(job.meta.uid) >> 24U, job.volumes.size());
}

void ReadVolumes(api::Json json, Job& job) {
  std::set<std::string> paths;
  for (const api::Json& item : json.Items()) {
    // Volcano writes the name of the claim that it has made beside the claim's spec.
    Volume volume{.mount_path = item["mountPath"].String(), .claim_name = item["volumeClaimName"].String()};
    const api::Json claim = item["volumeClaim"];
    if (volume.mount_path.empty()) item["mountPath"].Reject("is required");
    if (!paths.insert(volume.mount_path).second) {
      item["mountPath"].Reject("an earlier volume is mounted there");
    }
    if (volume.claim_name.empty()) {
      if (!claim.is_object()) item.Reject("needs volumeClaimName or volumeClaim");
      volume.claim_name = ClaimNameFor(job);
      volume.claim_spec = claim.Dump();
    }
    job.volumes.push_back(std::move(volume));
  }
}

void ReadSpec(api::Json json, Job& job, Complaints& complaints) {
  const api::Json spec = json["spec"];
  // These come first, since even an invalid Job has an owner and an end.
  job.scheduler_name = api::DecodeString(spec["schedulerName"], "volcano");
  if (const api::Json ttl = spec["ttlSecondsAfterFinished"]) job.ttl = std::chrono::seconds(ReadCount(ttl));
  job.max_retry = ReadCount(spec["maxRetry"]);
  if (job.max_retry == 0) job.max_retry = kDefaultMaxRetry;

  job.queue = api::DecodeString(spec["queue"], "default");
  job.priority_class = spec["priorityClassName"].String();
  job.running_estimate = ReadSpan(spec["runningEstimate"]);
  job.topology_json = ReadTopology(spec["networkTopology"]);
  job.policies = ReadPolicies(spec["policies"]);
  job.plugins = ReadPlugins(spec["plugins"], complaints);
  ReadTasks(spec["tasks"], job);
  ReadVolumes(spec["volumes"], job);

  job.min_available = ReadCount(spec["minAvailable"]);
  if (job.min_available == 0) job.min_available = job.task_minimums();
  if (job.min_available > job.replicas()) {
    spec["minAvailable"].Reject(fmt::format("is above the replicas of all tasks, {}", job.replicas()));
  }
  if (const api::Json least = spec["minSuccess"]) {
    job.min_success = ReadCount(least);
    if (job.min_success == 0) least.Reject("must be at least 1");
  }
  Review(json, job, complaints);
}

}  // namespace

Job ReadJob(api::Json json) {
  Job job{.meta = api::DecodeMeta(json["metadata"], "default"), .generation = json["metadata"]["generation"].Int()};
  // The object may be part of a watch event.
  const auto describe = [&](const api::FieldError& error) {
    const size_t root = json.Path().size();
    return error.path().substr(std::min(root == 0 ? 0 : root + 1, error.path().size())) + ": " + error.cause();
  };
  try {
    Complaints complaints;
    ReadSpec(json, job, complaints);
    if (const api::FieldError* first = complaints.first()) job.problem = describe(*first);
  } catch (const api::FieldError& error) {
    job.problem = describe(error);
    job.unusable = true;
    job.tasks.clear();
  }
  return job;
}

Job ReadValidJob(api::Json json, api::Meta meta) {
  Job job{.meta = std::move(meta)};
  Complaints complaints;
  ReadSpec(json, job, complaints);
  if (const api::FieldError* first = complaints.first()) throw api::FieldError(*first);
  return job;
}

}  // namespace berth::jobs
