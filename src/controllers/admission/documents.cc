#include "controllers/admission/documents.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "base/hash.h"
#include "controllers/admission/run_time.h"
#include "k8s/api/encode.h"
#include "model/workload/annotations.h"
#include "model/workload/foreign_labels.h"
#include "model/workload/membership.h"
#include "model/workload/requests.h"
#include "model/workload/sharing.h"
#include "model/workload/steering.h"

namespace berth::admission {
namespace {

using nlohmann::json;

// On a PodGroup, so that a restart need not ask the API server about its pods again.
constexpr std::string_view kDemandDigest = "berth.dev/demand-digest";

// One pod template of the applicant's spec.
struct Part {
  json* pod = nullptr;
  // How many of its pods the gang's minimum has.
  int64_t count = 0;
  // Of a Ray cluster: the group's name, and how many pods make one replica.
  std::string ray_group;
  int32_t hosts = 1;
};

// Unlike json::value, reads null as absent.
template <typename T>
T FieldOr(const json& object, const std::string& pointer, T fallback) {
  const json::json_pointer at(pointer);
  return object.contains(at) && !object.at(at).is_null() ? object.at(at).get<T>() : std::move(fallback);
}

// From the applicant, or else from its pods.
std::string SettingOf(const Applicant& applicant, const json& pod, std::string_view key) {
  const std::string_view own = workload::Setting(applicant.meta, key);
  if (!own.empty()) return std::string(own);
  return FieldOr(pod, "/metadata/annotations", json::object()).value(std::string(key), "");
}

std::vector<Part> PartsOfJob(const Applicant& applicant, json& spec) {
  json& pod = spec.at("template");
  const auto parallelism = FieldOr<int64_t>(spec, "/parallelism", 1);
  int64_t count = std::min(parallelism, FieldOr(spec, "/completions", parallelism));
  for (const std::string_view key :
       {std::string_view("berth.dev/min-member"), workload::kGroupMinMember,
        std::string_view("kueue.x-k8s.io/job-min-parallelism"), std::string_view("kai.scheduler/batch-min-member")}) {
    if (const std::optional<int32_t> stated = workload::ReadInt(SettingOf(applicant, pod, key))) {
      count = std::min<int64_t>(count, std::max(1, *stated));
    }
  }
  return {{.pod = &pod, .count = count}};
}

std::vector<Part> PartsOfJobSet(const Applicant& applicant, json& spec) {
  std::vector<Part> parts;
  for (json& job : spec.at("replicatedJobs")) {
    const int64_t count = std::min<int64_t>(applicant.first_pods.at(parts.size()), INT32_MAX);
    parts.push_back({.pod = &job.at("template").at("spec").at("template"), .count = count});
  }
  return parts;
}

// As KubeRay counts them: the head, and the workers that are wanted, or with Ray's autoscaler the fewest allowed.
std::vector<Part> PartsOfRayCluster(json& spec) {
  std::vector<Part> parts = {{.pod = &spec.at("headGroupSpec").at("template"), .count = 1, .ray_group = "headgroup"}};
  if (!spec.contains("workerGroupSpecs")) return parts;
  const bool autoscales = FieldOr(spec, "/enableInTreeAutoscaling", false);
  for (json& group : spec.at("workerGroupSpecs")) {
    const auto least = FieldOr<int32_t>(group, "/minReplicas", 0);
    const int32_t wanted = autoscales ? least : std::max(least, FieldOr(group, "/replicas", least));
    const int64_t replicas = std::clamp(wanted, 0, std::max(0, FieldOr<int32_t>(group, "/maxReplicas", INT32_MAX)));
    const int32_t hosts = std::max(1, FieldOr<int32_t>(group, "/numOfHosts", 1));
    parts.push_back({.pod = &group.at("template"),
                     .count = FieldOr(group, "/suspend", false) ? 0 : replicas * hosts,
                     .ray_group = FieldOr<std::string>(group, "/groupName", ""),
                     .hosts = hosts});
  }
  return parts;
}

std::vector<Part> PartsOf(const Applicant& applicant, json& spec) {
  if (applicant.kind == Kind::kJob) return PartsOfJob(applicant, spec);
  if (applicant.kind == Kind::kJobSet) return PartsOfJobSet(applicant, spec);
  if (applicant.kind == Kind::kRayCluster) return PartsOfRayCluster(spec);
  std::vector<Part> parts = PartsOfRayCluster(spec.at("rayClusterSpec"));
  // It comes only once the cluster runs, so the gang must not wait for it.
  if (FieldOr(spec, "/submitterPodTemplate", json()).is_object())
    parts.push_back({.pod = &spec.at("submitterPodTemplate")});
  return parts;
}

// Returns the name of the scheduler that is to admit the pods.
std::string JoinGroup(const Applicant& applicant, const std::vector<std::string>& schedulers, json& pod) {
  std::string ours = schedulers.empty() ? "berth" : schedulers.front();
  json& annotations = pod["metadata"]["annotations"];
  annotations["scheduling.k8s.io/group-name"] = GroupNameOf(applicant.kind, applicant.meta.ref());
  // A Job always names one. Neither it nor a JobSet may change it.
  auto named = FieldOr<std::string>(pod, "/spec/schedulerName", "");
  if (named.empty() && applicant.kind != Kind::kJobSet) pod["spec"]["schedulerName"] = named = ours;
  if (named == "volcano" || std::ranges::count(schedulers, named) > 0) return named;
  annotations[std::string(workload::kChargeToGroup)] = "true";
  return ours;
}

// With the labels that KubeRay will add, which the subgroups that it may ask for select by.
workload::PodSetText PodSetOf(const Part& part) {
  workload::PodSetText set{.count = static_cast<int32_t>(std::min<int64_t>(part.count, INT32_MAX))};
  json pod = *part.pod;
  if (!part.ray_group.empty()) {
    pod["metadata"]["labels"]["ray.io/group"] = part.ray_group;
    set.partition_label = part.hosts > 1 ? "ray.io/worker-group-replica-name" : "ray.io/worker-group-replica-index";
    set.partition_size = part.hosts;
  }
  set.pod = pod.dump();
  return set;
}

// What a RayJob needs beside its cluster. KubeRay's own submitter asks for these amounts.
std::optional<workload::PodSetText> SubmitterOf(const Applicant& applicant, const json& spec) {
  const auto mode = FieldOr<std::string>(spec, "/submissionMode", "K8sJobMode");
  if (applicant.kind != Kind::kRayJob || (mode != "K8sJobMode" && mode != "SidecarMode")) return std::nullopt;
  const json stock =
      json::parse(R"({"spec":{"containers":[{"resources":{"requests":{"cpu":"500m","memory":"200Mi"}}}]}})");
  return workload::PodSetText{.count = 1, .pod = FieldOr(spec, "/submitterPodTemplate", stock).dump()};
}

Result<json> SumOfRequests(const std::vector<workload::PodSetText>& sets) {
  const Result<std::string> text = workload::EncodePodSets(sets);
  if (!text) return std::unexpected(text.error());
  const Result<std::vector<workload::PodSet>> decoded = workload::DecodePodSets(*text, "");
  if (!decoded) return std::unexpected(decoded.error());
  api::ResourceList sum;
  for (const workload::PodSet& set : *decoded) {
    for (const auto& [name, amount] : workload::EffectiveRequests(set.pod.spec)) {
      if (name != "pods") sum[name] += amount.Times(set.count);
    }
  }
  return json::parse(api::EncodeResourceList(sum));
}

// The fields and annotations of the group that the applicant's own labels and annotations set.
void AddSettings(const Applicant& applicant, const json& pod, json& group) {
  json& spec = group["spec"];
  const std::string priority = SettingOf(applicant, pod, "ray.io/priority-class-name");
  if (!priority.empty()) spec["priorityClassName"] = priority;
  const std::string mode = SettingOf(applicant, pod, "volcano.sh/network-topology-mode");
  if (!mode.empty()) spec["networkTopology"]["mode"] = mode;
  for (const char* key :
       {"volcano.sh/network-topology-highest-tier", "volcano.sh/network-topology-highest-tier-allowed"}) {
    if (const auto tier = workload::ReadInt(SettingOf(applicant, pod, key)))
      spec["networkTopology"]["highestTierAllowed"] = *tier;
  }
  for (const std::string_view key :
       {std::string_view("volcano.sh/preemptable"), std::string_view("volcano.sh/cooldown-time"),
        workload::kRunningEstimate, workload::kMovable, workload::kEvictionNotice, workload::kHold,
        workload::kPriorityClass}) {
    const std::string_view value = workload::Setting(applicant.meta, key);
    if (!value.empty()) group["metadata"]["annotations"][std::string(key)] = value;
  }
  const std::string_view user = workload::UserNamedBy(applicant.meta);
  if (!user.empty()) group["metadata"]["annotations"]["berth.dev/user"] = user;
  // Other schedulers' topologies hold for its placeholders too. Those of a JobSet are each for some of its pods.
  for (const char* key : {"kueue.x-k8s.io/podset-required-topology", "kueue.x-k8s.io/podset-preferred-topology",
                          "kai.scheduler/topology-required-placement", "kai.scheduler/topology-preferred-placement"}) {
    const std::string value = SettingOf(applicant, pod, key);
    if (!value.empty() && applicant.kind != Kind::kJobSet) group["metadata"]["annotations"][key] = value;
  }
}

std::string WholeGroup(const Applicant& applicant, json group) {
  const api::Type owner = TypeOf(applicant.kind);
  group["apiVersion"] = "scheduling.volcano.sh/v1beta1";
  group["kind"] = "PodGroup";
  group["metadata"]["name"] = GroupNameOf(applicant.kind, applicant.meta.ref());
  group["metadata"]["ownerReferences"] = json::array({{{"apiVersion", owner.api_version},
                                                       {"kind", owner.kind},
                                                       {"name", applicant.meta.name},
                                                       {"uid", applicant.meta.uid},
                                                       {"controller", true}}});
  return group.dump();
}

// Removes the amounts that are no longer asked for, which a merge patch would leave.
std::string GroupPatch(json group, const api::ResourceList& present) {
  for (const auto& [name, amount] : present) group["spec"]["minResources"].emplace(name, nullptr);
  group["metadata"]["annotations"].emplace(std::string(workload::kPodSets), nullptr);
  group["metadata"]["annotations"].emplace(std::string(workload::kHold), nullptr);
  return group.dump();
}

// Covers the pod sets as written too, so that an edit of them is undone.
std::string SealOf(uint64_t digest, std::string_view pod_sets) {
  return fmt::format("{:x}", (digest * 31) + Fingerprint(pod_sets));
}

std::string DraftResume(const Applicant& applicant, const std::vector<std::string>& schedulers) {
  json before = {{"metadata", {{"resourceVersion", ""}}}, {"spec", json::parse(applicant.spec)}};
  if (!applicant.meta.annotations.empty()) before["metadata"]["annotations"] = applicant.meta.annotations;
  json after = before;
  for (const Part& part : PartsOf(applicant, after["spec"])) JoinGroup(applicant, schedulers, *part.pod);
  after["spec"]["suspend"] = false;
  after["metadata"]["resourceVersion"] = applicant.meta.resource_version;
  json& annotations = after["metadata"]["annotations"];
  annotations[std::string(kAdmitted)] = applicant.meta.uid;
  annotations.erase(std::string(kRequeued));
  // The copy of a Job that has run begins afresh.
  for (const std::string_view key : {kRanFor, kCountedUntil}) annotations.erase(std::string(key));
  return json::diff(before, after).dump();
}

Result<Demand> DraftDemand(const Applicant& applicant, const std::vector<std::string>& schedulers) {
  json spec = json::parse(applicant.spec);
  const std::vector<Part> parts = PartsOf(applicant, spec);
  json group = {{"spec", json::object()}};
  json& annotations = group["metadata"]["annotations"];
  annotations[std::string(kKeptBy)] = kKeeper;
  Demand demand;
  const bool needs_a_minimum = !applicant.finished && !applicant.winding_down;
  const bool needs_resources = needs_a_minimum && !applicant.paused();
  int64_t minimum = 0;
  for (const Part& part : parts) {
    annotations.emplace("berth.dev/scheduler-name", JoinGroup(applicant, schedulers, *part.pod));
    if (needs_a_minimum) minimum = std::clamp<int64_t>(minimum + part.count, 0, INT32_MAX);
    if (needs_resources && part.count > 0) demand.sets.push_back(PodSetOf(part));
  }
  AddSettings(applicant, *parts.front().pod, group);
  demand.min_member = static_cast<int32_t>(minimum);
  if (needs_resources) demand.submitter = SubmitterOf(applicant, spec);
  demand.settings = group.dump();
  const Result<std::string> described = workload::EncodePodSets(demand.sets);
  if (!described) return std::unexpected(described.error());
  demand.digest = Fingerprint(*described) + minimum;
  if (workload::IsHeld(applicant.meta)) demand.digest = ~demand.digest;
  return demand;
}

Result<std::string> DraftGroup(const Applicant& applicant, const Demand& demand, std::string_view queue,
                               const std::optional<api::ResourceList>& present) {
  const Result<std::string> described = demand.sets.empty() ? std::string() : workload::EncodePodSets(demand.sets);
  if (!described) return described;
  std::vector<workload::PodSetText> sets = demand.sets;
  if (demand.submitter) sets.push_back(*demand.submitter);
  const Result<json> requests = SumOfRequests(sets);
  if (!requests) return std::unexpected(requests.error());
  json group = json::parse(demand.settings);
  json& annotations = group["metadata"]["annotations"];
  if (!described->empty()) annotations[std::string(workload::kPodSets)] = *described;
  annotations[std::string(kDemandDigest)] = SealOf(demand.digest, *described);
  group["spec"]["minMember"] = demand.min_member;
  group["spec"]["minResources"] = *requests;
  if (!queue.empty()) group["spec"]["queue"] = queue;
  return present ? GroupPatch(std::move(group), *present) : WholeGroup(applicant, std::move(group));
}

template <typename T, typename Draft>
Result<T> FromTemplates(const Draft& draft) {
  Result<T> result;
  try {
    result = draft();
  } catch (const json::exception& error) {
    result = Fail(error.what());
  }
  if (!result) return Fail("its pod templates cannot be read: " + result.error().message);
  return result;
}

}  // namespace

Result<Demand> DemandOf(const Applicant& applicant, const std::vector<std::string>& schedulers) {
  if (const std::string mistake = workload::MistakeInKueueLabels(applicant.meta);
      !mistake.empty() && !applicant.admitted) {
    return Fail(mistake);
  }
  return FromTemplates<Demand>([&] { return DraftDemand(applicant, schedulers); });
}

bool WasWrittenFor(const api::Meta& group, uint64_t digest) {
  return workload::Setting(group, kDemandDigest) == SealOf(digest, workload::Setting(group, workload::kPodSets));
}

Result<std::string> GroupDocument(const Applicant& applicant, const Demand& demand, std::string_view queue,
                                  const std::optional<api::ResourceList>& present) {
  return FromTemplates<std::string>([&] { return DraftGroup(applicant, demand, queue, present); });
}

Result<std::string> ResumePatch(const Applicant& applicant, const std::vector<std::string>& schedulers) {
  return FromTemplates<std::string>([&] { return DraftResume(applicant, schedulers); });
}

}  // namespace berth::admission
