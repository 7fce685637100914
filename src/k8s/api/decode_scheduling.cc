#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <utility>

#include "k8s/api/decode.h"

namespace berth::api {
namespace {

// "C/memory.deviceclass/C" is "memory.deviceclass/C", under which devices are charged.
std::string WithoutClassDomain(std::string_view key) {
  const size_t slash = key.find('/');
  if (slash == std::string_view::npos) return std::string(key);
  const std::string_view rest = key.substr(slash + 1);
  return std::string(rest.ends_with(fmt::format(".deviceclass/{}", key.substr(0, slash))) ? rest : key);
}

// Reads a Queue's amounts. A bad one is left out and the first is remembered, so that the queue itself can say so.
class QuotaReader {
 public:
  // Merges the spellings of one quota, which are at `field` and `dra_field`.
  ResourceList Read(Json resources, std::string_view field, Json dra, std::string_view dra_field) {
    ResourceList quota;
    StringMap<std::string> first_fields;
    const auto merge = [&](std::string_view spelling, Json value, const std::string& value_field) {
      const std::optional<Quantity> amount = Amount(value, value_field);
      if (!amount) return;
      const std::string key = WithoutClassDomain(spelling);
      const std::string& first_field = first_fields.emplace(key, value_field).first->second;
      Quantity& stated = quota.emplace(key, *amount).first->second;
      if (stated == *amount) return;
      Note(value, value_field,
           fmt::format("{} conflicts with {} in {}", amount->ToString(), stated.ToString(), first_field));
      stated = std::min(stated, *amount);
    };
    resources.ForEachField([&](std::string_view key, Json value) {
      // The extended resource that every class serves counts the same devices as the class.
      constexpr std::string_view kImplicit = "deviceclass.resource.kubernetes.io/";
      const std::string value_field = fmt::format("{}.{}", field, key);
      merge(key, value, value_field);
      if (key.starts_with(kImplicit))
        merge(fmt::format("deviceclass/{}", key.substr(kImplicit.size())), value, value_field);
    });
    dra.ForEachField([&](std::string_view device_class, Json entry) {
      const std::string key = fmt::format("deviceclass/{}", device_class);
      const std::string class_field = fmt::format("{}.{}", dra_field, device_class);
      merge(key, entry["count"], class_field + ".count");
      entry["capacity"].ForEachField([&](std::string_view dimension, Json value) {
        merge(fmt::format("{}.{}", dimension, key), value, fmt::format("{}.capacity.{}", class_field, dimension));
      });
    });
    return quota;
  }

  std::optional<Quantity> Amount(Json value, std::string_view field) {
    if (!value) return std::nullopt;
    try {
      if (const Quantity amount = value.AsQuantity(); amount >= Quantity()) return amount;
      Note(value, field, "must not be negative");
    } catch (const FieldError& error) {
      Note(value, field, error.cause());
    }
    return std::nullopt;
  }

  void Note(Json value, std::string_view field, const std::string& cause) {
    value.Doubt(cause);
    if (problem_.empty()) problem_ = fmt::format("{}: {}", field, cause);
  }

  [[nodiscard]] const std::string& problem() const { return problem_; }

 private:
  std::string problem_;
};

NodeGroupRules DecodeNodeGroupRules(Json affinity) {
  constexpr std::string_view kHard = "requiredDuringSchedulingIgnoredDuringExecution";
  constexpr std::string_view kSoft = "preferredDuringSchedulingIgnoredDuringExecution";
  return {.required = affinity["nodeGroupAffinity"][kHard].Strings(),
          .preferred = affinity["nodeGroupAffinity"][kSoft].Strings(),
          .forbidden = affinity["nodeGroupAntiAffinity"][kHard].Strings(),
          .avoided = affinity["nodeGroupAntiAffinity"][kSoft].Strings()};
}

QueueSpec DecodeQueueSpec(Json json) {
  const Json dra = json["dra"];
  // Volcano's guide leaves out the `resource` level, and berth's CRD admits that.
  const bool nested = static_cast<bool>(json["guarantee"]["resource"]);
  QuotaReader quotas;
  QueueSpec spec{
      .parent = json["parent"].String(),
      .capability = quotas.Read(json["capability"], "spec.capability", dra["capability"], "spec.dra.capability"),
      .deserved = quotas.Read(json["deserved"], "spec.deserved", dra["deserved"], "spec.dra.deserved"),
      .guarantee =
          quotas.Read(nested ? json["guarantee"]["resource"] : json["guarantee"],
                      nested ? "spec.guarantee.resource" : "spec.guarantee", dra["guarantee"], "spec.dra.guarantee"),
      .weight = DecodeInt32(json["weight"]),
      .priority = DecodeInt32(json["priority"]),
      .reclaimable = json["reclaimable"].Bool(true),
      .fifo = DecodeChoice(json["dequeueStrategy"], "", {"fifo", "traverse"}) == "fifo",
      .node_groups = DecodeNodeGroupRules(json["affinity"]),
  };
  if (spec.weight < 0) quotas.Note(json["weight"], "spec.weight", "must not be negative");
  // Only a doubt: under an older CRD a cluster may hold such a queue, and it goes on working.
  if (spec.weight == 0 && json["weight"]) json["weight"].Doubt("must be at least 1");
  spec.weight = std::max(spec.weight, 1);
  json["guarantee"].ForEachField([&](std::string_view key, Json value) {
    if (nested && key != "resource")
      quotas.Note(value, "spec.guarantee", "amounts belong under spec.guarantee.resource");
  });
  spec.problem = quotas.problem();
  return spec;
}

QueueStatus DecodeQueueStatus(Json json) {
  return {.state = json["state"].String(),
          .pending = DecodeInt32(json["pending"]),
          .inqueue = DecodeInt32(json["inqueue"]),
          .running = DecodeInt32(json["running"]),
          .unknown = DecodeInt32(json["unknown"]),
          .completed = DecodeInt32(json["completed"]),
          .allocated = QuotaReader().Read(json["allocated"], "status.allocated", {}, {})};
}

std::optional<NetworkTopology> DecodeNetworkTopology(Json json) {
  if (!json) return std::nullopt;
  NetworkTopology topology{.hard = DecodeChoice(json["mode"], "", {"hard", "soft"}) != "soft",
                           .highest_tier_name = json["highestTierName"].String()};
  if (const Json tier = json["highestTierAllowed"]) topology.highest_tier = DecodeCount(tier);
  return topology;
}

SubGroupPolicy DecodeSubGroupPolicy(Json json) {
  return {.name = json["name"].String(),
          .selector = DecodeLabelSelector(json["labelSelector"]).value_or(LabelSelector()),
          .match_label_keys = json["matchLabelKeys"].Strings(),
          .size = std::max(DecodeCount(json["subGroupSize"]), 1),
          .min_sub_groups = DecodeCount(json["minSubGroups"]),
          .topology = DecodeNetworkTopology(json["networkTopology"])};
}

}  // namespace

PodGroupStatus DecodePodGroupStatus(Json status) {
  return {.phase = status["phase"].String(),
          .running = DecodeInt32(status["running"]),
          .succeeded = DecodeInt32(status["succeeded"]),
          .failed = DecodeInt32(status["failed"]),
          .conditions = DecodeEach(status["conditions"], DecodeCondition)};
}

Queue DecodeQueue(Json json, Meta meta) {
  return {.meta = std::move(meta), .spec = DecodeQueueSpec(json["spec"]), .status = DecodeQueueStatus(json["status"])};
}

PodGroup DecodePodGroup(Json json, Meta meta) {
  const Json spec = json["spec"];
  PodGroup group{.meta = std::move(meta),
                 .spec = {.min_member = DecodeCount(spec["minMember"]),
                          .queue = spec["queue"].String(),
                          .priority_class = spec["priorityClassName"].String(),
                          .min_resources = DecodeResourceList(spec["minResources"]),
                          .sub_groups = DecodeEach(spec["subGroupPolicy"], DecodeSubGroupPolicy),
                          .topology = DecodeNetworkTopology(spec["networkTopology"])},
                 .status = DecodePodGroupStatus(json["status"])};
  spec["minTaskMember"].ForEachField(
      [&](std::string_view task, Json count) { group.spec.min_task_member.emplace(task, DecodeCount(count)); });
  return group;
}

}  // namespace berth::api
