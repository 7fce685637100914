#include "model/workload/gang_spec.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "model/workload/adapters/adapter.h"
#include "model/workload/annotations.h"
#include "model/workload/foreign_labels.h"
#include "model/workload/steering.h"

namespace berth::workload {
namespace {

// The adapter of the gang's workload, and that workload if it is known.
std::pair<const Adapter*, const api::Workload*> WorkloadBehind(const GangView& gang) {
  if (const Membership* member = gang.membership) {
    // A PodGroup that is missing may yet say otherwise.
    if (member->adapter == nullptr || (gang.group == nullptr && member->gang.source != GangKey::Source::kWorkload))
      return {};
    return {member->adapter, gang.find(member->adapter->kind, member->workload)};
  }
  const std::optional<api::Owner>& owner = gang.group->meta.controller;
  for (const Adapter& adapter : Adapters()) {
    if (adapter.describe != nullptr && owner && owner->kind == adapter.kind)
      return {&adapter, gang.find(owner->kind, owner->name)};
  }
  return {};
}

NamedTopology TopologyAround(const GangView& gang, const api::Workload* workload) {
  const api::Pod* pod = gang.spokesman;
  if (pod != nullptr && !gang.ours(*pod)) return std::nullopt;
  const api::Workload* controller = pod != nullptr && pod->meta.controller
                                        ? gang.find(pod->meta.controller->kind, pod->meta.controller->name)
                                        : nullptr;
  NamedTopology topology;
  if (pod != nullptr) topology = gang.group != nullptr ? ForeignTopologyOf(pod->meta) : TopologyNamedBy(pod->meta);
  for (const api::Meta* meta :
       {controller != nullptr ? &controller->meta : nullptr, workload != nullptr ? &workload->meta : nullptr,
        gang.group != nullptr ? &gang.group->meta : nullptr}) {
    if (meta != nullptr && topology && !*topology) topology = ForeignTopologyOf(*meta);
  }
  return topology;
}

std::string MistakeAround(const GangView& gang, const api::Workload* workload) {
  if (gang.spokesman == nullptr || gang.membership == nullptr || gang.membership->foreign_queue.empty()) return {};
  const api::Meta& pod = gang.spokesman->meta;
  std::string mistake = MistakeInKueueLabels(pod);
  for (const api::Workload* owner :
       {pod.controller ? gang.find(pod.controller->kind, pod.controller->name) : nullptr, workload}) {
    if (owner != nullptr && mistake.empty()) mistake = MistakeInKueueLabels(owner->meta);
  }
  return mistake;
}

// Evicting any pod then takes the gang below its minimum, and such a gang goes whole.
void CountEveryPlacedPod(const GangView& gang, api::PodGroupSpec& spec) {
  const auto placed = std::ranges::count_if(gang.members(), [](const api::Pod* pod) {
    return !pod->spec.node_name.empty() && !pod->meta.deleted && pod->phase != api::Pod::Phase::kFailed;
  });
  spec.min_member = std::max(spec.min_member, static_cast<int32_t>(placed));
}

}  // namespace

GangSpec SpecOf(const GangView& gang) {
  GangSpec spec{.group = gang.group != nullptr ? InForce(gang.group->spec) : api::PodGroupSpec{.min_member = 1}};
  if (gang.group == nullptr && !gang.membership->minimum.empty()) {
    const std::string& text = gang.membership->minimum;
    const std::optional<int32_t> minimum = ReadInt(text);
    if (!minimum) spec.incomplete = fmt::format("the gang's minimum, \"{}\", is not a whole number", text);
    spec.group.min_member = std::max(1, minimum.value_or(1));
  }
  const auto [adapter, workload] = WorkloadBehind(gang);
  if (adapter != nullptr) adapter->describe(gang, workload, spec);
  // Subgroups that an adapter has made stand for the topologies of their own pods.
  const bool by_parts = adapter != nullptr && !spec.group.sub_groups.empty();
  if (!spec.group.topology) {
    const NamedTopology topology =
        by_parts && workload != nullptr ? ForeignTopologyOf(workload->meta) : TopologyAround(gang, workload);
    if (!topology && spec.group.problem.empty()) spec.group.problem = topology.error().message;
    spec.group.topology = topology.value_or(std::nullopt);
  }
  for (const Adapter& each : Adapters()) {
    if (each.objection != nullptr && gang.spokesman != nullptr && spec.group.problem.empty()) {
      spec.group.problem = each.objection(gang.spokesman->meta);
    }
  }
  if (spec.group.problem.empty()) spec.group.problem = MistakeAround(gang, workload);
  std::string_view priority_class = gang.group != nullptr ? Setting(gang.group->meta, kPriorityClass) : "";
  if (gang.group == nullptr) priority_class = gang.membership->priority_class;
  if (!priority_class.empty()) spec.group.priority_class = priority_class;
  if (spec.group.disrupted_together) CountEveryPlacedPod(gang, spec.group);
  return spec;
}

api::PodGroupSpec InForce(api::PodGroupSpec spec) {
  int64_t by_task = 0;
  for (const auto& [role, least] : spec.min_task_member) by_task += least;
  if (by_task > spec.min_member) spec.min_task_member.clear();
  spec.min_member = std::max(1, spec.min_member);
  return spec;
}

NamedTopology TopologyNamedBy(const api::Meta& pod) {
  for (const Adapter& adapter : Adapters()) {
    if (adapter.topology == nullptr || adapter.amend != nullptr) continue;
    if (NamedTopology topology = adapter.topology(pod); !topology || *topology) return topology;
  }
  return ForeignTopologyOf(pod);
}

NamedTopology ForeignTopologyOf(const api::Meta& meta) {
  // Those schedulers place each replica of a Deployment by itself.
  if (meta.controller && (meta.controller->kind == "ReplicaSet" || meta.controller->kind == kDeployment))
    return std::nullopt;
  for (const Adapter& adapter : Adapters()) {
    if (adapter.topology == nullptr || adapter.amend == nullptr) continue;
    if (NamedTopology topology = adapter.topology(meta); !topology || *topology) return topology;
  }
  return std::nullopt;
}

uint64_t DigestOf(const api::Workload& workload) {
  const auto* detail = std::any_cast<Detail>(workload.detail.get());
  return detail != nullptr ? detail->digest : 0;
}

}  // namespace berth::workload
