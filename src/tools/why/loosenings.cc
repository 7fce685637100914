#include "tools/why/loosenings.h"

#include <fmt/format.h>

#include <algorithm>

#include "tools/why/clauses.h"

namespace berth::inspect {
namespace {

// Keeps the first of each text, since a gang's pods are mostly alike.
class LooseningList {
 public:
  void Add(std::string text, std::function<void(Ask&)> apply) {
    if (std::ranges::count(list_, text, &Loosening::text) == 0) list_.push_back({std::move(text), std::move(apply)});
  }
  void AddForPods(std::string text, const std::function<void(api::PodSpec&)>& apply) {
    Add(std::move(text), [apply](Ask& ask) {
      for (api::Pod& pod : ask.pods) apply(pod.spec);
    });
  }
  std::vector<Loosening> Take() { return std::move(list_); }

 private:
  std::vector<Loosening> list_;
};

void DropClause(Ask& ask, const std::string& clause) {
  ForEachDeviceAsk(ask, [&](api::DeviceAsk& devices) {
    api::DeviceSelectors rest;
    for (const std::optional<std::string>& selector : devices.selectors) {
      std::vector<std::string> clauses = ClausesOf(selector.value_or("false"));
      std::erase(clauses, clause);
      // A clause may end in a comment.
      if (!clauses.empty()) rest.emplace_back(fmt::to_string(fmt::join(clauses, "\n&& ")));
    }
    devices.selectors = std::move(rest);
  });
}

void AddForDevices(Ask& ask, LooseningList& list) {
  ForEachDeviceAsk(ask, [&](const api::DeviceAsk& devices) {
    for (const std::optional<std::string>& selector : devices.selectors) {
      for (const std::string& clause : selector ? ClausesOf(*selector) : std::vector<std::string>()) {
        list.Add("without the selector clause " + clause, [clause](Ask& changed) { DropClause(changed, clause); });
      }
    }
  });
  for (const api::ResourceClaim& claim : ask.claims) {
    for (const api::DeviceConstraint& constraint : claim.spec.constraints) {
      list.Add("without the claim's constraint on " + constraint.attribute, [constraint](Ask& changed) {
        for (api::ResourceClaim& each : changed.claims) std::erase(each.spec.constraints, constraint);
      });
    }
  }
}

void AddForTopology(const Ask& ask, LooseningList& list) {
  constexpr const char* kSoft = "with a soft networkTopology";
  if (!ask.group) {
    if (ask.pods.empty() || !ask.pods.front().meta.annotations.contains("volcano.sh/network-topology-highest-tier"))
      return;
    return list.Add(kSoft, [](Ask& changed) {
      for (api::Pod& pod : changed.pods) pod.meta.annotations["volcano.sh/network-topology-mode"] = "soft";
    });
  }
  const api::PodGroupSpec& spec = ask.group->spec;
  if (spec.topology && spec.topology->hard && !spec.topology->node_label.empty()) {
    list.Add("without its PodGroup's topology constraint on " + spec.topology->node_label,
             [](Ask& changed) { changed.group->spec.topology.reset(); });
  } else if (spec.topology && spec.topology->hard) {
    if (const int32_t tier = spec.topology->highest_tier.value_or(INT32_MAX); tier < INT32_MAX) {
      list.Add(fmt::format("with highestTierAllowed {} instead of {}", tier + 1, tier),
               [tier](Ask& changed) { changed.group->spec.topology->highest_tier = tier + 1; });
    }
    list.Add(kSoft, [](Ask& changed) { changed.group->spec.topology->hard = false; });
  }
  for (size_t i = 0; i < spec.sub_groups.size(); ++i) {
    if (!spec.sub_groups[i].topology || !spec.sub_groups[i].topology->hard) continue;
    list.Add(fmt::format("{} for subgroup {}", kSoft, spec.sub_groups[i].name),
             [i](Ask& changed) { changed.group->spec.sub_groups[i].topology->hard = false; });
  }
}

void AddForPod(const api::PodSpec& spec, LooseningList& list) {
  for (const auto& [key, value] : spec.node_rules.selector) {
    list.AddForPods(fmt::format("without the nodeSelector {}={}", key, value),
                    [label = key](api::PodSpec& each) { each.node_rules.selector.erase(label); });
  }
  const auto add_if = [&](bool present, const char* text, void (*apply)(api::PodSpec&)) {
    if (present) list.AddForPods(text, apply);
  };
  const api::NeighbourRules& rules = spec.neighbour_rules;
  add_if(spec.node_rules.required.has_value(), "without its node affinity",
         [](api::PodSpec& each) { each.node_rules.required.reset(); });
  add_if(!rules.affinity.empty(), "without its pod affinity",
         [](api::PodSpec& each) { each.neighbour_rules.affinity.clear(); });
  add_if(!rules.anti_affinity.empty(), "without its pod anti-affinity",
         [](api::PodSpec& each) { each.neighbour_rules.anti_affinity.clear(); });
  add_if(!rules.spread.empty(), "without its spread constraints",
         [](api::PodSpec& each) { each.neighbour_rules.spread.clear(); });
  add_if(!rules.host_ports.empty(), "without its host ports",
         [](api::PodSpec& each) { each.neighbour_rules.host_ports.clear(); });
  for (const api::PodVolume& volume : spec.volumes) {
    list.AddForPods("without the volume " + volume.name,
                    [volume](api::PodSpec& each) { std::erase(each.volumes, volume); });
  }
}

void AddForTaints(const api::PodSpec& spec, const std::vector<api::Object>& objects, LooseningList& list) {
  ForEach<api::Node>(objects, [&](const api::Node& node) {
    for (const api::Taint& taint : node.taints) {
      // Kubernetes' own taints say that the node is unwell.
      if (taint.key.starts_with("node.kubernetes.io/") || api::Tolerates(spec.node_rules.tolerations, taint)) continue;
      list.AddForPods("if it tolerates the taint " + taint.key, [key = taint.key](api::PodSpec& each) {
        each.node_rules.tolerations.push_back({.key = key, .op = "Exists"});
      });
    }
  });
}

}  // namespace

void ForEachDeviceAsk(Ask& ask, const std::function<void(api::DeviceAsk&)>& visit) {
  for (api::ResourceClaim& claim : ask.claims) {
    for (api::DeviceRequest& request : claim.spec.requests) {
      for (api::DeviceAsk& devices : request.alternatives) visit(devices);
    }
  }
}

std::vector<Loosening> LooseningsOf(Ask ask, const std::vector<api::Object>& objects) {
  LooseningList list;
  AddForDevices(ask, list);
  AddForTopology(ask, list);
  for (const api::Pod& pod : ask.pods) AddForPod(pod.spec, list);
  if (!ask.pods.empty()) AddForTaints(ask.pods.back().spec, objects, list);
  return list.Take();
}

}  // namespace berth::inspect
