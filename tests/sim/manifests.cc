#include "sim/manifests.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <vector>

namespace berth::sim {
namespace {

std::string ListText(const Amounts& amounts) {
  std::vector<std::string> entries;
  for (size_t i = 0; i < amounts.size(); ++i) {
    if (amounts[i] >= 0) entries.push_back(fmt::format(R"("{}":"{}")", kResourceNames[i], amounts[i]));
  }
  return fmt::format("{{{}}}", fmt::join(entries, ","));
}

std::string ClaimText(int count) {
  return fmt::format(
      R"({{"spec":{{"devices":{{"requests":[{{"name":"gpu","exactly":{{"deviceClassName":"gpu","count":{}}}}}]}}}}}})",
      count);
}

std::string PodText(const Work& work) {
  using enum Work::Gpus;
  std::string notes = fmt::format(R"("scheduling.volcano.sh/queue-name":"{}")", work.queue);
  if (work.kind == Work::Kind::kPodGroup) notes += fmt::format(R"(,"scheduling.k8s.io/group-name":"{}")", work.name);
  if (work.kind == Work::Kind::kLabelledGang) notes += fmt::format(R"(,"berth.dev/group":"{}")", work.name);
  if (work.kind == Work::Kind::kLabelledGang || work.kind == Work::Kind::kSuspendedJob) {
    notes += fmt::format(R"(,"berth.dev/min-member":"{}")", work.minimum);
  }
  if (work.shield == Work::Shield::kNotPreemptable) notes += R"(,"volcano.sh/preemptable":"false")";
  if (work.shield == Work::Shield::kCooldown) notes += R"(,"volcano.sh/cooldown-time":"8760h")";
  if (work.movable) notes += R"(,"berth.dev/movable":"true")";
  if (work.notice > 0) notes += fmt::format(R"(,"berth.dev/eviction-notice":"{}s")", work.notice);
  if (work.saves) notes += R"(,"example.com/saves":"true")";
  std::string requests = fmt::format(R"("cpu":"{}")", work.cpus);
  if (work.gpus == kPlugin) requests += fmt::format(R"(,"nvidia.com/gpu":"{}")", work.gpu_count);
  if (work.gpus == kExtended) requests += fmt::format(R"(,"example.com/gpu":"{}")", work.gpu_count);
  std::string more = work.urgent ? R"(,"priorityClassName":"urgent")" : "";
  if (work.shield == Work::Shield::kSystemPriority) more = R"(,"priorityClassName":"system-cluster-critical")";
  if (work.shield == Work::Shield::kLongGrace) more += R"(,"terminationGracePeriodSeconds":2592000)";
  if (work.gpus == kTemplate) {
    more +=
        fmt::format(R"(,"resourceClaims":[{{"name":"gpu","resourceClaimTemplateName":"gpus-{}"}}])", work.gpu_count);
  } else if (work.gpus == kSharedClaim) {
    more += fmt::format(R"(,"resourceClaims":[{{"name":"gpu","resourceClaimName":"{}-shared"}}])", work.name);
  }
  return fmt::format(
      R"({{"metadata":{{"labels":{{"work":"{}"}},"annotations":{{{}}}}},"spec":{{"schedulerName":"berth",)"
      R"("containers":[{{"name":"c","image":"i","resources":{{"requests":{{{}}}}}}}]{}}}}})",
      work.name, notes, requests, more);
}

}  // namespace

Json NodeManifest(const Amounts& offers) {
  return fake::Parse(
      fmt::format(R"({{"spec":{{}},"status":{{"allocatable":{{"pods":"110","memory":"64Gi","cpu":"{}","{}":"{}"}}}}}})",
                  offers[kCpus], kResourceNames[kGpus], offers[kGpus]));
}

Json SliceManifest(const std::string& node, const Amounts& offers, int first, bool binding_conditions) {
  const std::string_view conditions =
      binding_conditions ? R"(,"bindingConditions":["Attached"],"bindingFailureConditions":["Broken"])" : "";
  std::vector<std::string> devices;
  for (int i = first; i < offers[kDevices]; ++i)
    devices.push_back(fmt::format(R"({{"name":"gpu-{}"{}}})", i, conditions));
  return fake::Parse(fmt::format(R"({{"spec":{{"driver":"gpu.example.com","nodeName":"{0}",)"
                                 R"("pool":{{"name":"{0}","generation":1,"resourceSliceCount":1}},"devices":[{1}]}}}})",
                                 node, fmt::join(devices, ",")));
}

Json DeviceClassManifest() { return fake::Parse(R"({"spec":{"extendedResourceName":"example.com/gpu"}})"); }

Json ClaimManifest(int count) { return fake::Parse(ClaimText(count)); }

Json ClaimTemplateManifest(int count) { return fake::Parse(fmt::format(R"({{"spec":{}}})", ClaimText(count))); }

Json QueueManifest(const QueuePlan& queue) {
  Json object = fake::Parse(fmt::format(R"({{"spec":{{"parent":"{}","capability":{},"deserved":{}}}}})", queue.parent,
                                        ListText(queue.ceiling), ListText(queue.deserved)));
  if (queue.caps_memory) object["spec"]["capability"]["memory"] = "1Gi";
  return object;
}

Json RivalNamespaceManifest() {
  return fake::Parse(
      fmt::format(R"({{"metadata":{{"annotations":{{"scheduling.volcano.sh/queue-name":"{}"}}}}}})", kRivalQueue));
}

Json PodManifest(const Work& work) { return fake::Parse(PodText(work)); }

Json PodGroupManifest(const Work& work) {
  const Amounts least = {work.states_min_resources ? work.cpus * work.minimum : -1, -1, -1};
  return fake::Parse(
      fmt::format(R"({{"spec":{{"queue":"{}","minMember":{},"minResources":{},"priorityClassName":"{}"}}}})",
                  work.queue, work.minimum, ListText(least), work.urgent ? "urgent" : ""));
}

Json VolcanoJobManifest(const Work& work) {
  const std::string policy =
      work.reaction.empty() ? ""
                            : fmt::format(R"({{"events":["PodFailed","PodEvicted"],"action":"{}"}})", work.reaction);
  return fake::Parse(fmt::format(
      R"({{"spec":{{"schedulerName":"berth","queue":"{0}","minAvailable":{1},"maxRetry":5,"policies":[{2}],)"
      R"("tasks":[{{"name":"t","replicas":{3},"minAvailable":{1},"template":{4}}}]}}}})",
      work.queue, work.minimum, policy, work.size, PodText(work)));
}

Json SuspendedJobManifest(const Work& work) {
  return fake::Parse(
      fmt::format(R"({{"spec":{{"suspend":true,"parallelism":{},"template":{}}}}})", work.size, PodText(work)));
}

Json BudgetManifest(const Work& work) {
  return fake::Parse(fmt::format(R"({{"spec":{{"maxUnavailable":{},"selector":{{"matchLabels":{{"work":"{}"}}}}}}}})",
                                 work.tight_budget ? 0 : 1, work.name));
}

Json CommandManifest(const Work& work, std::string_view action) {
  return fake::Parse(
      fmt::format(R"({{"action":"{}","target":{{"apiVersion":"batch.volcano.sh/v1alpha1","kind":"Job","name":"{}"}}}})",
                  action, work.name));
}

void SetOwner(Json& object, std::string_view api_version, std::string_view kind, const Json& owner) {
  object["metadata"]["ownerReferences"] =
      fake::Parse(fmt::format(R"([{{"apiVersion":"{}","kind":"{}","name":"{}","uid":"{}","controller":true}}])",
                              api_version, kind, TextIn(At(owner, "metadata", "name")), fake::UidOf(owner)));
}

}  // namespace berth::sim
