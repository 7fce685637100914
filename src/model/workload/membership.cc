#include "model/workload/membership.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "model/workload/annotations.h"
#include "model/workload/network_topology.h"

namespace berth::workload {
namespace {

using Source = GangKey::Source;

struct GroupKeySpelling {
  std::string_view key;
  Source source;
};

constexpr std::array kGroupKeys = {
    GroupKeySpelling{"scheduling.k8s.io/group-name", Source::kPodGroup},
    GroupKeySpelling{"scheduling.x-k8s.io/pod-group", Source::kCoscheduling},
    GroupKeySpelling{"berth.dev/group", Source::kLabel},
    GroupKeySpelling{"pod-group.scheduling.sigs.k8s.io/name", Source::kLabel},
    GroupKeySpelling{"kueue.x-k8s.io/pod-group-name", Source::kLabel},
};

constexpr std::array<std::string_view, 4> kMinimumKeys = {"berth.dev/min-member", kGroupMinMember,
                                                          "pod-group.scheduling.sigs.k8s.io/min-available",
                                                          "kueue.x-k8s.io/pod-group-total-count"};

std::string_view MinimumNamedBy(const api::Meta& meta) {
  for (const std::string_view key : kMinimumKeys) {
    if (const std::string_view value = Setting(meta, key); !value.empty()) return value;
  }
  return {};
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
  return !MinimumNamedBy(workload).empty() || !QueueNamedBy(workload).empty() || !UserNamedBy(workload).empty();
}

Membership MembershipOf(const api::Pod& pod, const api::Meta* workload, std::string_view void_group) {
  const api::Meta& meta = pod.meta;
  Membership member{.gang = {.ns = meta.ns, .name = meta.name},
                    .minimum = std::string(MinimumNamedBy(meta)),
                    .queue = std::string(QueueNamedBy(meta)),
                    .user = std::string(UserNamedBy(meta))};
  if (workload != nullptr) {
    if (member.minimum.empty()) member.minimum = MinimumNamedBy(*workload);
    if (member.queue.empty()) member.queue = QueueNamedBy(*workload);
    if (!UserNamedBy(*workload).empty()) member.user = UserNamedBy(*workload);
  }
  for (const auto& [key, source] : kGroupKeys) {
    if (const std::string_view name = Setting(meta, key); !name.empty() && name != void_group) {
      member.gang = {.ns = meta.ns, .name = std::string(name), .source = source};
      return member;
    }
  }
  // As in Volcano, a topology holds for the pods of one controller together.
  const std::optional<api::NetworkTopology> topology =
      meta.controller ? TopologyNamedBy(meta).value_or(std::nullopt) : std::nullopt;
  if (meta.controller && (!member.minimum.empty() || topology)) {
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
