#include "model/workload/membership.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "model/workload/adapters/adapter.h"
#include "model/workload/annotations.h"
#include "model/workload/steering.h"

namespace berth::workload {
namespace {

using Source = GangKey::Source;

std::string_view MinimumNamedBy(const api::Meta& meta) {
  std::string_view minimum = Setting(meta, "berth.dev/min-member");
  for (const Adapter& adapter : Adapters()) {
    if (minimum.empty() && !adapter.minimum_key.empty()) minimum = Setting(meta, adapter.minimum_key);
  }
  return minimum;
}

std::optional<GangKey> GangNamedBy(const api::Pod& pod, std::string_view void_group) {
  for (const Adapter& adapter : Adapters()) {
    const std::string_view name = adapter.group_of != nullptr ? adapter.group_of(pod) : "";
    if (name.empty() || name == void_group) continue;
    return GangKey{pod.meta.ns, std::string(name), Source::kPodGroup, std::string(adapter.api_group())};
  }
  std::string_view name = Setting(pod.meta, "berth.dev/group");
  for (const Adapter& adapter : Adapters()) {
    if (name.empty() && !adapter.gang_key.empty()) name = Setting(pod.meta, adapter.gang_key);
  }
  if (name.empty()) return std::nullopt;
  return GangKey{.ns = pod.meta.ns, .name = std::string(name), .source = Source::kLabel};
}

void Inherit(const api::Meta& workload, Membership& member) {
  if (member.queue.empty() || Setting(workload, kOverridesQueue) == "true") member.queue = QueueNamedBy(workload);
  if (const std::string_view named = Setting(workload, kPriorityClass); !named.empty()) member.priority_class = named;
  member.held = member.held || IsHeld(workload);
  if (!UserNamedBy(workload).empty()) member.user = UserNamedBy(workload);
}

void Amend(const api::Meta& meta, int32_t parallelism, Membership& member) {
  for (const Adapter& adapter : Adapters()) {
    if (adapter.amend != nullptr) adapter.amend(meta, parallelism, member);
  }
}

bool AsksForAForeignTopology(const api::Meta& workload) {
  const NamedTopology topology = ForeignTopologyOf(workload);
  return !topology || topology->has_value();
}

std::optional<GangKey> Affiliate(const api::Meta& pod, Membership& member) {
  for (const Adapter& adapter : Adapters()) {
    std::optional<Affiliation> found = adapter.affiliate != nullptr ? adapter.affiliate(pod) : std::nullopt;
    if (!found) continue;
    member.adapter = &adapter;
    member.workload = std::move(found->workload);
    return GangKey{pod.ns, std::move(found->gang), Source::kWorkload,
                   fmt::format("{}/{}", adapter.kind, found->revision)};
  }
  return std::nullopt;
}

// A Deployment is one gang through a rolling update, in which neither ReplicaSet alone has the minimum.
GangKey WorkloadOf(const api::Meta& pod, const api::Owner& controller) {
  GangKey key{.ns = pod.ns, .name = controller.name, .source = Source::kWorkload, .kind = controller.kind};
  const std::string* hash = Find(pod.labels, "pod-template-hash");
  if (key.kind == "ReplicaSet" && hash != nullptr && key.name.ends_with("-" + *hash)) {
    key.name.resize(key.name.size() - hash->size() - 1);
    key.kind = kDeployment;
  }
  return key;
}

// A name as its stem, the length of the number that ends it, and that number.
std::tuple<std::string_view, size_t, std::string_view> SplitIndex(std::string_view name) {
  const size_t stem = name.find_last_not_of("0123456789") + 1;
  return {name.substr(0, stem), name.size() - stem, name.substr(stem)};
}

}  // namespace

GangKey KeyOfGroup(const api::PodGroup& group) {
  return {.ns = group.meta.ns,
          .name = group.meta.name,
          .source = Source::kPodGroup,
          .kind = std::string(group.api_version.substr(0, group.api_version.find('/')))};
}

std::string_view QueueNamedBy(const api::Meta& meta) {
  const std::string_view queue = Setting(meta, kQueueName);
  return queue.empty() ? Setting(meta, "volcano.sh/queue-name") : queue;
}

std::string AutomaticGroupOf(const api::Owner& controller) { return "podgroup-" + controller.uid; }

bool IsAutomaticGroup(const api::Meta& group) {
  return group.controller && group.name == AutomaticGroupOf(*group.controller) &&
         !group.annotations.contains("berth.dev/kept-by");
}

std::string_view UserNamedBy(const api::Meta& meta) {
  const std::string* user = Find(meta.annotations, "berth.dev/user");
  return user != nullptr ? std::string_view(*user) : std::string_view();
}

bool SteersItsPods(const api::Meta& workload) {
  Membership amended;
  Inherit(workload, amended);
  Amend(workload, 1, amended);
  return !MinimumNamedBy(workload).empty() || amended != Membership() || AsksForAForeignTopology(workload);
}

Membership MembershipOf(const api::Pod& pod, const api::Meta* workload, std::string_view void_group,
                        const FindWorkload& find) {
  const api::Meta& meta = pod.meta;
  Membership member{.gang = {.ns = meta.ns, .name = meta.name},
                    .minimum = std::string(MinimumNamedBy(meta)),
                    .queue = std::string(QueueNamedBy(meta)),
                    .user = std::string(UserNamedBy(meta)),
                    .priority_class = std::string(Setting(meta, kPriorityClass))};
  if (workload != nullptr) {
    if (member.minimum.empty()) member.minimum = MinimumNamedBy(*workload);
    Inherit(*workload, member);
  }
  // A minimum that is spelt out makes a gang of one controller's pods, whatever made that controller.
  std::optional<GangKey> implied = member.minimum.empty() ? Affiliate(meta, member) : std::nullopt;
  const api::Workload* owner = implied && find ? find(member.adapter->kind, member.workload) : nullptr;
  std::optional<GangKey> named = GangNamedBy(pod, void_group);
  const bool had_minimum = !member.minimum.empty();
  Amend(meta, 0, member);
  if (workload != nullptr) {
    const api::Workload* whole = find && meta.controller ? find(meta.controller->kind, meta.controller->name) : nullptr;
    Amend(*workload, whole != nullptr ? whole->parallelism : 0, member);
  }
  if (owner != nullptr) {
    Inherit(owner->meta, member);
    Amend(owner->meta, 0, member);
  }
  if ((named || implied) && !had_minimum) member.minimum.clear();
  if (named || implied) {
    member.gang = *std::move(named ? named : implied);
    return member;
  }
  // As in Volcano, a topology holds for the pods of one controller together.
  if (meta.controller && (!member.minimum.empty() || TopologyNamedBy(meta).value_or(std::nullopt) ||
                          (workload != nullptr && AsksForAForeignTopology(*workload)))) {
    member.gang = WorkloadOf(meta, *meta.controller);
  } else {
    member.minimum.clear();
  }
  return member;
}

Position PositionOf(const api::Pod& pod, const api::PodGroupSpec& group) {
  Position position;
  if (!group.min_task_member.empty()) {
    const std::string_view role = Setting(pod.meta, "volcano.sh/task-spec");
    if (group.min_task_member.contains(role)) position.role = role;
  }
  for (size_t i = 0; i < group.sub_groups.size(); ++i) {
    const api::SubGroupPolicy& policy = group.sub_groups[i];
    const auto labelled = [&](const std::string& key) { return pod.meta.labels.contains(key); };
    if (!api::Matches(policy.selector, pod.meta.labels) || !std::ranges::all_of(policy.match_label_keys, labelled)) {
      continue;
    }
    position.policy = static_cast<int32_t>(i);
    position.subgroup = fmt::format("{}", i);
    for (const std::string& key : policy.match_label_keys) position.subgroup += "/" + pod.meta.labels.at(key);
    break;
  }
  return position;
}

bool NaturallyBefore(std::string_view a, std::string_view b) { return SplitIndex(a) < SplitIndex(b); }

}  // namespace berth::workload
