#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <string>
#include <utility>

#include "k8s/api/decode.h"

namespace berth::api {
namespace {

// Empty if it makes sense.
std::string_view MemberProblem(std::string_view type, const HyperNodeMember& member) {
  if (type != "Node" && type != "HyperNode") return "type must be Node or HyperNode";
  const std::array given = {!member.name.empty(), !member.pattern.empty(), member.labels.has_value()};
  if (std::ranges::count(given, true) != 1) {
    return "selector must have exactly one of exactMatch.name, regexMatch.pattern and labelMatch";
  }
  return member.labels && type != "Node" ? "labelMatch selects only members of type Node" : "";
}

HyperNodeSpec DecodeHyperNodeSpec(Json json) {
  HyperNodeSpec spec{.tier = DecodeCount(json["tier"]), .tier_name = json["tierName"].String()};
  for (const Json& each : json["members"].Items()) {
    const Json selector = each["selector"];
    const std::string_view type = each["type"].View();
    HyperNodeMember member{.type = type == "Node" ? HyperNodeMember::Type::kNode : HyperNodeMember::Type::kHyperNode,
                           .name = selector["exactMatch"]["name"].String(),
                           .pattern = selector["regexMatch"]["pattern"].String(),
                           .labels = DecodeLabelSelector(selector["labelMatch"])};
    if (const std::string_view problem = MemberProblem(type, member); !problem.empty()) {
      if (spec.problem.empty()) spec.problem = fmt::format("spec.members[{}]: {}", spec.members.size(), problem);
      member = {};
    }
    spec.members.push_back(std::move(member));
  }
  // Taken for tier 0, it would pass for the closest domain there is.
  if (!json["tier"] || json["tier"].Int() < 0) return {.problem = "spec.tier: must be given, and not be negative"};
  return spec;
}

// "SingleNUMANodePodLevel" and "single-numa-node" both begin "singlenumanode".
std::string Folded(std::string_view text) {
  std::string folded;
  for (const unsigned char letter : text) {
    if (letter != '-') folded += static_cast<char>(std::tolower(letter));
  }
  return folded;
}

NumaReport::Policy DecodeNumaPolicy(Json json) {
  using enum NumaReport::Policy;
  const std::string name = Folded(json.View("none"));
  if (name.starts_with("singlenumanode")) return kSingleNumaNode;
  if (name.starts_with("restricted")) return kRestricted;
  if (name.starts_with("besteffort")) return kBestEffort;
  if (name != "none") {
    json.Doubt(fmt::format("\"{}\" is not one of none, best-effort, restricted, single-numa-node", json.View()));
  }
  return kNone;
}

NumaZone DecodeNumaZone(Json json, bool pins_cpus, bool pins_memory) {
  NumaZone zone{.name = json["name"].String()};
  for (const Json& resource : json["resources"].Items()) {
    const std::string name = resource["name"].String();
    if ((name == "cpu" && !pins_cpus) || ((name == "memory" || name.starts_with("hugepages-")) && !pins_memory)) {
      continue;
    }
    const Json available = resource["available"];
    if (!available) available.Doubt("is required");
    const Quantity capacity = DecodeAmount(resource["capacity"]);
    const Quantity allocatable = resource["allocatable"] ? DecodeAmount(resource["allocatable"]) : capacity;
    zone.available[name] = DecodeAmount(available);
    zone.allocatable[name] = std::max(allocatable, zone.available[name]);
    zone.capacity[name] = std::max(capacity, zone.allocatable[name]);
  }
  return zone;
}

}  // namespace

HyperNode DecodeHyperNode(Json json, Meta meta) {
  HyperNode node{.meta = std::move(meta), .spec = DecodeHyperNodeSpec(json["spec"])};
  if (const Json count = json["status"]["nodeCount"]) node.status.node_count = count.Int();
  for (const Condition& condition : DecodeEach(json["status"]["conditions"], DecodeCondition)) {
    if (condition.type == "Valid" && condition.status == "False") node.status.problem = condition.message;
  }
  return node;
}

NodeResourceTopology DecodeNodeResourceTopology(Json json, Meta meta) {
  NumaReport report;
  for (const Json& older : json["topologyPolicies"].Items()) {
    report.policy = DecodeNumaPolicy(older);
    report.pod_scope = older.View().ends_with("PodLevel");
  }
  bool pins_cpus = true;
  bool pins_memory = true;
  for (const Json& attribute : json["attributes"].Items()) {
    const std::string_view name = attribute["name"].View();
    const Json value = attribute["value"];
    if (name == "topologyManagerPolicy") report.policy = DecodeNumaPolicy(value);
    if (name == "topologyManagerScope") report.pod_scope = DecodeChoice(value, "", {"container", "pod"}) == "pod";
    if (name == "cpuManagerPolicy") pins_cpus = Folded(value.View()) != "none";
    if (name == "memoryManagerPolicy") pins_memory = Folded(value.View()) != "none";
    if (name == "nodeTopologyPodsFingerprint") report.fingerprint = value.String();
  }
  for (const Json& zone : json["zones"].Items()) {
    if (Folded(zone["type"].View("Node")) != "node") continue;
    report.zones.push_back(DecodeNumaZone(zone, pins_cpus, pins_memory));
  }
  // "node-2" before "node-10".
  std::ranges::sort(report.zones, {},
                    [](const NumaZone& zone) { return std::pair(zone.name.size(), std::string_view(zone.name)); });
  return {.meta = std::move(meta), .report = std::move(report)};
}

ComputeDomain DecodeComputeDomain(Json json, Meta meta) {
  return {.meta = std::move(meta), .claim_template = json["spec"]["channel"]["resourceClaimTemplate"]["name"].String()};
}

}  // namespace berth::api
