// The labels, annotations and PodGroups that users of the KAI scheduler write.

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "k8s/api/decode.h"
#include "model/workload/adapters/adapter.h"
#include "model/workload/annotations.h"

namespace berth::workload {
namespace {

constexpr std::string_view kKaiQueue = "kai.scheduler/queue";

// A level of KAI's is a node label.
std::optional<api::NetworkTopology> KaiLevel(std::string_view required, std::string_view preferred) {
  if (required.empty() && preferred.empty()) return std::nullopt;
  return api::NetworkTopology{.hard = !required.empty(),
                              .node_label = std::string(required.empty() ? preferred : required)};
}

std::optional<api::NetworkTopology> DecodeKaiConstraint(api::Json owner) {
  const api::Json json = owner["topologyConstraint"];
  return KaiLevel(json["requiredTopologyLevel"].View(), json["preferredTopologyLevel"].View());
}

api::Object DecodeKaiGroup(api::Json json, api::Meta meta, api::Type type) {
  const api::Json spec = json["spec"];
  api::PodGroup group{.meta = std::move(meta),
                      .spec = {.min_member = api::DecodeCount(spec["minMember"]),
                               .queue = spec["queue"].String(),
                               .priority_class = spec["priorityClassName"].String(),
                               .topology = DecodeKaiConstraint(spec)},
                      .api_version = type.api_version};
  const std::vector<api::Json> subgroups = spec["subGroups"].Items();
  bool flat = api::DecodeCount(spec["minSubGroup"], INT32_MAX) >= std::ssize(subgroups);
  for (const api::Json& each : subgroups) {
    const std::string name = each["name"].String();
    const int32_t least = api::DecodeCount(each["minMember"]);
    flat = flat && !each["parent"];
    group.spec.sub_groups.push_back({.name = name,
                                     .selector = {{{.key = "kai.scheduler/subgroup-name", .values = {name}}}},
                                     .size = std::max(least, 1),
                                     .min_sub_groups = std::min(least, 1),
                                     .topology = DecodeKaiConstraint(each)});
  }
  if (!flat) {
    group.spec.problem =
        fmt::format("PodGroup \"{}\" has nested or optional subGroups, which berth does not support", group.meta.name);
  }
  return group;
}

// The annotation's name is too plain to mean anything by itself.
std::string_view KaiGroupOf(const api::Pod& pod) {
  const bool kais = pod.spec.scheduler_name == "kai-scheduler" || pod.meta.labels.contains(kKaiQueue);
  return kais ? Setting(pod.meta, "pod-group-name") : "";
}

void AmendForKai(const api::Meta& meta, int32_t /*parallelism*/, Membership& member) {
  if (member.foreign_queue.empty()) member.foreign_queue = Setting(meta, kKaiQueue);
  if (member.minimum.empty()) member.minimum = Setting(meta, "kai.scheduler/batch-min-member");
}

NamedTopology KaiTopology(const api::Meta& meta) {
  return KaiLevel(Setting(meta, "kai.scheduler/topology-required-placement"),
                  Setting(meta, "kai.scheduler/topology-preferred-placement"));
}

// Such a pod has no GPU among its requests, and would start without one.
std::string KaiObjection(const api::Meta& pod) {
  for (const std::string_view key : {"gpu-fraction", "gpu-memory"}) {
    if (pod.annotations.contains(key) && pod.labels.contains(kKaiQueue)) {
      return fmt::format("the annotation {} needs KAI's GPU sharing; ask for a memory slice or a MIG device instead",
                         key);
    }
  }
  return {};
}

}  // namespace

Adapter KaiAdapter() {
  return {.kind = "PodGroup",
          .plural = "podgroups",
          .versions = {"scheduling.run.ai/v2alpha2"},
          .decode = DecodeKaiGroup,
          .group_of = KaiGroupOf,
          .amend = AmendForKai,
          .topology = KaiTopology,
          .objection = KaiObjection};
}

}  // namespace berth::workload
