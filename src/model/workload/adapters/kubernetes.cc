// Kubernetes' own PodGroup, of 1.36 and 1.37.

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "k8s/api/decode.h"
#include "model/workload/adapters/adapter.h"

namespace berth::workload {
namespace {

constexpr std::string_view kKubernetes136 = "scheduling.k8s.io/v1alpha2";

bool DisruptsAll(api::Json mode) {
  if (mode.is_string()) return api::DecodeChoice(mode, "Pod", {"Pod", "PodGroup"}) == "PodGroup";
  return static_cast<bool>(mode["all"]);
}

api::Object DecodeKubernetesGroup(api::Json json, api::Meta meta, api::Type type) {
  const api::Json spec = json["spec"];
  const api::Json policy = spec["schedulingPolicy"];
  api::PodGroup group{
      .meta = std::move(meta),
      .spec = {.min_member = api::DecodeCount(policy["gang"]["minCount"]),
               .priority_class = spec["priorityClassName"].String(),
               .never_preempts =
                   api::DecodeChoice(spec["preemptionPolicy"], "", {"PreemptLowerPriority", "Never"}) == "Never",
               .disrupted_together = DisruptsAll(spec["disruptionMode"]),
               .claims = api::DecodeEach(spec["resourceClaims"],
                                         [](api::Json claim) {
                                           return api::PodClaim{
                                               .name = claim["name"].String(),
                                               .template_name = claim["resourceClaimTemplateName"].String(),
                                               .claim_name = claim["resourceClaimName"].String()};
                                         })},
      .status = {.conditions = api::DecodeEach(json["status"]["conditions"], api::DecodeCondition)},
      .api_version = type.api_version};
  if (const api::Json priority = spec["priority"]) group.spec.priority = api::DecodeInt32(priority);
  if (policy["gang"] && group.spec.min_member < 1) policy["gang"]["minCount"].Doubt("must be at least 1");
  if (policy["gang"] && policy["basic"]) policy.Doubt("must have only one of basic and gang");
  const std::vector<api::Json> levels = spec["schedulingConstraints"]["topology"].Items();
  if (!levels.empty()) group.spec.topology = api::NetworkTopology{.node_label = levels.front()["key"].String()};

  const auto refuse = [&](std::string_view what) {
    group.spec.problem = fmt::format("PodGroup \"{}\" has {}, which berth does not support", group.meta.name, what);
  };
  if (!policy["gang"] && !policy["basic"]) refuse("a spec.schedulingPolicy other than gang and basic");
  if (levels.size() > 1) refuse("more than one topology constraint");
  if (spec["parentCompositePodGroupName"]) refuse("a CompositePodGroup as its parent");
  return group;
}

// Its one condition tells of the first start, and then stays true.
api::PodGroupStatus KubernetesStatus(const api::PodGroup& group, api::PodGroupStatus status) {
  const std::string type = group.api_version == kKubernetes136 ? "PodGroupScheduled" : "PodGroupInitiallyScheduled";
  const auto is_met = [&](const api::Condition& each) { return each.type == type && each.status == "True"; };
  if (status.conditions.empty() || std::ranges::any_of(group.status.conditions, is_met)) return {};
  api::Condition& reported = status.conditions.front();
  if (reported.type == "Scheduled") return {.conditions = {{.type = type, .status = "True", .reason = "Scheduled"}}};
  return {.conditions = {
              {.type = type, .status = "False", .reason = "Unschedulable", .message = std::move(reported.message)}}};
}

}  // namespace

Adapter KubernetesAdapter() {
  return {.kind = "PodGroup",
          .plural = "podgroups",
          .versions = {"scheduling.k8s.io/v1beta1", "scheduling.k8s.io/v1alpha3", kKubernetes136},
          .decode = DecodeKubernetesGroup,
          .group_of = [](const api::Pod& pod) -> std::string_view { return pod.spec.scheduling_group; },
          .translate = KubernetesStatus};
}

}  // namespace berth::workload
