#include "core/engine/cache/catalog.h"

#include <algorithm>
#include <utility>

#include "model/workload/annotations.h"

namespace berth::core {

bool Catalog::Put(const api::Workload& object, bool exists) {
  const std::string key = object.kind + "/" + object.meta.key();
  if (!exists || (!object.detail && !workload::SteersItsPods(object.meta))) return workloads_.erase(key) > 0;
  const auto [entry, added] = workloads_.try_emplace(key);
  const api::Workload before = std::exchange(entry->second, object);
  return added || before.meta.annotations != object.meta.annotations || before.meta.labels != object.meta.labels ||
         before.parallelism != object.parallelism;
}

const api::Workload* Catalog::FindWorkload(std::string_view kind, std::string_view ns, std::string_view name) const {
  return workloads_.empty() ? nullptr : Find(workloads_, std::string(kind).append("/").append(api::KeyOf(ns, name)));
}

bool Catalog::Put(const api::Namespace& object, bool exists) {
  const std::string& name = object.meta.name;
  const std::string queue(exists ? workload::QueueNamedBy(object.meta) : "");
  const std::string before = namespace_queues_[name];
  if (!before.empty() && --owners_[before] == 0) owners_.erase(before);
  if (queue.empty()) {
    namespace_queues_.erase(name);
  } else {
    namespace_queues_[name] = queue;
    ++owners_[queue];
  }
  return queue != before;
}

bool Catalog::Put(const api::PriorityClass& object, bool exists) {
  if (!exists) return priority_classes_.erase(object.meta.name) > 0;
  priority_classes_.insert_or_assign(object.meta.name, object);
  return true;
}

bool Catalog::Put(const api::ComputeDomain& object, bool exists) {
  if (!exists) {
    std::erase_if(compute_domains_, [&](const auto& entry) { return entry.second.key() == object.meta.key(); });
    return false;
  }
  if (object.claim_template.empty()) return false;
  api::Ref& known = compute_domains_[api::KeyOf(object.meta.ns, object.claim_template)];
  return std::exchange(known, object.meta.ref()) != object.meta.ref();
}

bool Catalog::Put(const api::PodGroup& object, bool exists) {
  if (!exists) return automatic_groups_.erase(object.meta.key()) > 0;
  if (!workload::IsAutomaticGroup(object.meta)) return false;
  const auto [entry, added] = automatic_groups_.try_emplace(object.meta.key());
  return std::exchange(entry->second, object.spec) != object.spec || added;
}

bool Catalog::IsOurs(const api::Pod& pod) const {
  return std::ranges::count(policy_.scheduler_names, pod.spec.scheduler_name) > 0;
}

bool Catalog::IsGuest(const api::Pod& pod) const { return !IsOurs(pod) && workload::AsksToBeCharged(pod.meta); }

bool Catalog::IsCharged(const api::Pod& pod) const {
  return IsOurs(pod) || (!pod.spec.node_name.empty() && (IsGuest(pod) || namespace_queues_.contains(pod.meta.ns)));
}

workload::Membership Catalog::MembershipOf(const api::Pod& pod) const {
  using Source = workload::GangKey::Source;
  const api::Meta& meta = pod.meta;
  if (!IsOurs(pod) && !IsGuest(pod)) return {.gang = {.ns = meta.ns, .name = meta.name}};
  const workload::FindWorkload find = [&](std::string_view kind, std::string_view name) {
    return FindWorkload(kind, meta.ns, name);
  };
  if (!meta.controller) return workload::MembershipOf(pod, nullptr, {}, find);
  const api::Workload* controller = find(meta.controller->kind, meta.controller->name);
  // Volcano annotates a controller's pods after they are made, so their replacements have no such annotation.
  const std::string name = workload::AutomaticGroupOf(*meta.controller);
  const api::PodGroupSpec* group =
      automatic_groups_.empty() ? nullptr : Find(automatic_groups_, api::KeyOf(meta.ns, name));
  workload::Membership member =
      workload::MembershipOf(pod, controller != nullptr ? &controller->meta : nullptr,
                             group != nullptr || meta.controller->kind != "Job" ? name : "", find);
  if (group == nullptr || (member.gang.source != Source::kLonePod && member.gang.source != Source::kWorkload))
    return member;
  // The workload's own minimum also holds for its next ReplicaSet, for which there will be no such group.
  if (member.minimum.empty() && member.adapter == nullptr)
    member.gang = {.ns = meta.ns, .name = name, .source = Source::kPodGroup};
  if (member.queue.empty() && group->queue != "default") member.queue = group->queue;
  return member;
}

std::string_view Catalog::QueueOf(std::string_view ns) const {
  const std::string* named = Find(namespace_queues_, ns);
  return named != nullptr ? std::string_view(*named) : "default";
}

const Queue* Catalog::ClosedTo(std::string_view ns, const Queue& queue) const {
  const std::string* named = Find(namespace_queues_, ns);
  const Queue* own = named != nullptr ? &queue : nullptr;
  while (own != nullptr && own->name != *named) own = own->parent;
  for (const Queue* each = &queue; each != nullptr; each = each->parent) {
    const std::vector<std::string>& listed = each->limits.namespaces;
    if (std::ranges::count(listed, ns) > 0 || std::ranges::count(listed, "*") > 0) continue;
    const bool owned = each->parent != nullptr && each->name != "default" && owners_.contains(each->name);
    // Whoever gave the namespace a queue below an owned one has let it in. Only a list keeps it out.
    if (listed.empty() ? owned && own == nullptr : own == nullptr || !each->IsUnder(*own)) return each;
  }
  return nullptr;
}

int32_t Catalog::DefaultPriority() const {
  for (const auto& [name, each] : priority_classes_) {
    if (each.global_default) return each.value;
  }
  return 0;
}

std::string Catalog::ComputeDomainOf(const Pod& pod) const {
  for (const Claim* claim : pod.claims) {
    if (!claim->demand) continue;
    for (const api::DeviceConfig& config : devices::SpecOf(*claim->demand).config) {
      if (!config.compute_domain.empty()) return config.compute_domain;
    }
  }
  if (compute_domains_.empty()) return {};
  for (const api::PodClaim& entry : pod.object.spec.claims) {
    if (const api::Ref* domain = Find(compute_domains_, api::KeyOf(pod.object.meta.ns, entry.template_name))) {
      return domain->uid;
    }
  }
  return {};
}

}  // namespace berth::core
