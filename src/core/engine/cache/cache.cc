// Where each kind of object goes, and the order in which changes are settled.

#include "core/engine/cache/cache.h"

#include <algorithm>
#include <array>
#include <concepts>
#include <utility>

#include "core/engine/gang/earliest.h"
#include "model/workload/annotations.h"

namespace berth::core {
namespace {

using Source = workload::GangKey::Source;

template <typename T, typename... Types>
concept OneOf = (std::same_as<T, Types> || ...);

template <typename T>
concept Storage = OneOf<T, api::PersistentVolume, api::PersistentVolumeClaim, api::StorageClass, api::CsiNode,
                        api::CsiDriver, api::CsiStorageCapacity, api::VolumeAttachment>;

template <typename... Visitors>
struct Cases : Visitors... {
  using Visitors::operator()...;
};

Bitset QueuesInUse(const std::map<workload::GangKey, GangInfo>& gangs, const StringTable<Claim>& claims) {
  Bitset used;
  for (const auto& [key, gang] : gangs) {
    for (const Queue* queue :
         std::to_array<const Queue*>({gang.queue, gang.reported.counted_in, gang.tenancy.started_in})) {
      if (queue != nullptr) used.Set(queue->id.index());
    }
    if (gang.filing.equals != nullptr) used.Set(gang.filing.queue.index());
  }
  for (const auto& [key, claim] : claims) {
    if (claim.allocation && claim.allocation->payer != nullptr) used.Set(claim.allocation->payer->id.index());
  }
  return used;
}

}  // namespace

void Cache::Put(api::Object object) {
  devices::Inventory& inventory = ledger_.inventory();
  std::visit(
      Cases{
          [&](api::Node& node) { ledger_.PutNode(std::move(node)); },
          [&](api::ResourceClaimTemplate& source) { PutOne(source); },
          [&](api::PodGroup& group) {
            SetAutomaticGroup(group, true);
            PutGroup(Source::kPodGroup, std::move(group));
          },
          [&](api::CoschedulingGroup& group) {
            PutGroup(Source::kCoscheduling,
                     {.meta = std::move(group.meta), .spec = std::move(group.spec), .status = std::move(group.status)});
          },
          [&](api::Namespace& each) { SetNamespace(each, true); },
          [&](api::Workload& each) {
            if (catalog_.Put(each, true)) RefreshPodsOf(each.meta.ns, each.meta.name);
          },
          [&](api::PriorityClass& each) {
            if (catalog_.Put(each, true)) TouchAll();
          },
          [&](api::DeviceClass& device_class) {
            inventory.Put(std::move(device_class));
            classes_changed_ = true;
          },
          [&]<OneOf<api::ResourceSlice, api::DeviceTaintRule> T>(T& each) { inventory.Put(std::move(each)); },
          [&]<Storage T>(T& each) {
            ledger_.volumes().Put(std::move(each));
            volumes_changed_ = true;
          },
          [&]<OneOf<api::Pod, api::ResourceClaim, api::DisruptionBudget, api::Queue> T>(T& each) {
            PutOne(std::move(each));
          },
          [&]<OneOf<api::HyperNode, api::ComputeDomain> T>(T& each) { PutOne(std::move(each)); },
          [&](api::NodeResourceTopology& each) { ledger_.numa().Put(std::move(each)); },
          [&](api::RuntimeClass&) {},
      },
      object);
}

void Cache::Erase(const api::Object& object) {
  const api::Meta& meta = api::MetaOf(object);
  devices::Inventory& inventory = ledger_.inventory();
  std::visit(Cases{
                 [&](const api::Node&) { ledger_.EraseNode(meta.name); },
                 [&](const api::Pod&) { ErasePod(meta.key()); },
                 [&](const api::ResourceClaim&) { EraseClaim(meta.key()); },
                 [&](const api::ResourceClaimTemplate&) { EraseTemplate(meta.key()); },
                 [&](const api::PodGroup& group) {
                   SetAutomaticGroup(group, false);
                   EraseGroup(Source::kPodGroup, meta);
                 },
                 [&](const api::CoschedulingGroup&) { EraseGroup(Source::kCoscheduling, meta); },
                 [&](const api::Queue&) { EraseQueue(meta.name); },
                 [&](const api::Namespace& each) { SetNamespace(each, false); },
                 [&](const api::Workload& each) {
                   if (catalog_.Put(each, false)) RefreshPodsOf(meta.ns, meta.name);
                 },
                 [&](const api::PriorityClass& each) {
                   if (catalog_.Put(each, false)) TouchAll();
                 },
                 [&](const api::DisruptionBudget&) {
                   budgets_.Erase(meta);
                   changes_.victims = changes_.any = true;
                 },
                 [&](const api::DeviceClass&) {
                   inventory.RemoveClass(meta.name);
                   classes_changed_ = true;
                 },
                 [&](const api::ResourceSlice&) { inventory.RemoveSlice(meta.name); },
                 [&](const api::DeviceTaintRule&) { inventory.RemoveTaintRule(meta.name); },
                 [&]<Storage T>(const T&) {
                   ledger_.volumes().Erase(object);
                   volumes_changed_ = true;
                 },
                 [&](const api::HyperNode&) {
                   if (ledger_.network().Erase(meta.name)) NetworkChanged();
                 },
                 [&](const api::NodeResourceTopology&) { ledger_.numa().Erase(meta.name); },
                 [&](const api::ComputeDomain& each) { catalog_.Put(each, false); },
                 [&](const api::RuntimeClass&) {},
             },
             object);
}

void Cache::RefreshPodsOf(std::string_view ns, std::string_view controller) {
  std::vector<Pod*> pods;
  for (auto entry = by_controller_.lower_bound({controller, nullptr});
       entry != by_controller_.end() && entry->first == controller; ++entry) {
    if (entry->second->object.meta.ns == ns) pods.push_back(entry->second);
  }
  // Not in the order of their addresses.
  std::ranges::sort(pods, PodsByName());
  for (Pod* pod : pods) Refresh(*pod);
}

void Cache::SetAutomaticGroup(const api::PodGroup& object, bool exists) {
  if (!catalog_.Put(object, exists)) return;
  const GangInfo* known = FindGang({.ns = object.meta.ns, .name = object.meta.name, .source = Source::kPodGroup});
  const api::Meta& meta = exists || known == nullptr || !known->object ? object.meta : known->object->meta;
  if (meta.controller) RefreshPodsOf(meta.ns, meta.controller->name);
}

void Cache::SetNamespace(const api::Namespace& object, bool exists) {
  exists ? ledger_.neighbours().Put(object) : ledger_.neighbours().RemoveNamespace(object.meta.name);
  changes_.neighbours = true;
  if (!catalog_.Put(object, exists)) return;
  RefreshPods([&](const Pod& pod) { return pod.object.meta.ns == object.meta.name && !catalog_.IsOurs(pod.object); });
  TouchAll();
}

void Cache::PutOne(api::DisruptionBudget object) {
  // An adopted pod keeps the protection that it had, and gains none.
  if (!recovering_ && object.selector && !budgets_.Knows(object)) {
    for (auto& [key, pod] : pods_) {
      if (pod.adopted && Covers(object, pod.object) && budgets_.Covering(pod.object).empty()) Stamp(pod);
    }
  }
  budgets_.Put(std::move(object));
  changes_.victims = changes_.any = true;
}

void Cache::PutOne(api::Queue object) {
  const Queue& queue = ledger_.queues().Named(object.meta.name);
  const bool same_shapes = queue.spec().node_groups == object.spec.node_groups &&
                           queue.limits.max_run_time == LimitsOf(object.meta).max_run_time;
  const bool same_place = queue.exists && queue.spec().parent == object.spec.parent;
  const bool same_mode = workload::Setting(queue.object.meta, workload::kEvictionMode) ==
                         workload::Setting(object.meta, workload::kEvictionMode);
  if (!ledger_.queues().Put(std::move(object)) && same_mode) return;
  changes_.demand = true;
  // Queues that wait for it as their parent are not under it yet.
  if (!same_shapes || !same_place) {
    RefreshPods([&](const Pod& pod) {
      return pod.gang != nullptr && (pod.gang->queue->IsUnder(queue) || pod.gang->queue->suspect);
    });
  }
  TouchAll();
}

void Cache::EraseQueue(std::string_view name) {
  PutOne(api::Queue{.meta = {.name = std::string(name)}});
  ledger_.queues().Erase(name);
  TouchAll();
}

void Cache::PolicyChanged(const Policy& before) {
  ledger_.queues().Configure({.strict = policy_.reclaim == Policy::Reclaim::kStrict,
                              .ignore_stated_deserved = policy_.quota_model == Policy::QuotaModel::kProportion,
                              .cluster_grows = policy_.cluster_autoscaler});
  ledger_.SetAcceleratorsLast(policy_.accelerator_nodes != Policy::AcceleratorNodes::kOpen);
  ledger_.SetPremiumModels(policy_.premium_models);
  ledger_.SetPool(policy_.node_pool);
  SetNetworkTiers();
  ledger_.Unsettle();
  if (before.max_reclaim_delay != policy_.max_reclaim_delay)
    RefreshPods([](const Pod& pod) { return pod.assignment.has_value(); });
  if (before.scheduler_names != policy_.scheduler_names) {
    adopting_ = true;
    RefreshPods([](const Pod&) { return true; });
    RereadPodSets();
  }
  TouchAll();
}

void Cache::RefreshPods(const std::function<bool(const Pod&)>& chosen) {
  if (recovering_) return;  // None is attached yet.
  std::vector<Pod*> pods;
  for (auto& [key, pod] : pods_) {
    if (pod.attached && chosen(pod)) pods.push_back(&pod);
  }
  for (Pod* pod : pods) Refresh(*pod);
}

void Cache::TouchAll() {
  changes_.cluster = true;
  all_touched_ = true;
}

void Cache::Touch(GangInfo& gang) {
  if (!std::exchange(gang.touched, true)) touched_.push_back(&gang);
}

void Cache::Settle(Instant now, uint64_t moment) {
  now_ = now;
  moment_ = moment;
  const bool new_epoch = ledger_.Settle();
  if (new_epoch) {
    changes_.cluster = true;
    Recharge();
    if (ledger_.inventory().TakeNominalChange()) classes_changed_ = true;
  }
  if (new_epoch || (next_loss_ && *next_loss_ <= now)) ReviewTerminating();
  if (std::exchange(profiles_outdated_, false)) {
    RefreshPods([&](const Pod& pod) {
      const NeighbourProfile* profile = pod.shape ? pod.shape->key.neighbours.get() : nullptr;
      return profile != nullptr && !pod.assignment && profile->key != ledger_.neighbours().ProfileOf(pod.object);
    });
  }
  if (std::exchange(classes_changed_, false)) {
    RefreshPods([](const Pod& pod) { return pod.pending(); });
    for (auto& [key, gang] : gangs_) {
      if (gang.pod_sets) Touch(gang);
    }
  }
  if (std::exchange(volumes_changed_, false)) {
    for (Pod* pod : std::vector(pending_with_volumes_.begin(), pending_with_volumes_.end())) {
      // A held pod's volumes are looked at again when it starts.
      if (!pod->assignment) Refresh(*pod);
    }
    changes_.neighbours = true;
  }
  if (std::exchange(all_touched_, false)) {
    for (auto& [key, gang] : gangs_) Touch(gang);
  }
  // Pods take limits from the queues above theirs.
  ledger_.queues().Settle();
  CountStoredAllocations();
  // A gang that turns out to be in another queue has its pods read again.
  do {
    std::vector<std::string> pods = std::exchange(stale_pods_, {});
    std::ranges::sort(pods);
    for (const std::string& key : pods) {
      if (Pod* pod = FindPod(key); pod != nullptr && !pod->attached) Attach(*pod);
    }
    for (GangInfo* gang : touched_) Resolve(*gang);
  } while (!stale_pods_.empty());
  CloseClaims();
  SettleNuma();
  ledger_.DropUnusedNodes();
  if (new_epoch || names_counted_ != ledger_.names().size()) {
    ledger_.CountDevices();
    names_counted_ = ledger_.names().size();
  }
  ledger_.CountWithdrawnUse();
  ledger_.queues().Settle();
  NoteGrowth();
  if (ledger_.queues().overgrown()) {
    ledger_.queues().Prune(QueuesInUse(gangs_, claims_));
    ledger_.queues().Settle();
  }
  changes_.any = changes_.any || changes_.cluster || !touched_.empty();
  recovering_ = adopting_ = false;
}

// What is in use on a closed node counts towards the cluster, so an arrival there can leave more for the others.
void Cache::NoteGrowth() {
  for (size_t i = 0; i < ledger_.names().size(); ++i) {
    const Quantity capacity = ledger_.queues().Capacity(ResourceId(i)).value_or(Quantity());
    if (std::exchange(capacity_.at(ResourceId(i)), capacity) < capacity) changes_.released = true;
  }
}

std::optional<Instant> Cache::next_due() const { return Earliest(next_loss_, ledger_.rejections().next_expiry()); }

std::vector<GangInfo*> Cache::TakeTouched() {
  for (GangInfo* gang : touched_) gang->touched = false;
  std::ranges::sort(touched_, GangsByKey());
  return std::exchange(touched_, {});
}

std::vector<std::string> Cache::Audit() const {
  std::vector<const Pod*> pods;
  std::vector<const Claim*> claims;
  std::vector<const Gang*> gangs;
  pods.reserve(pods_.size());
  claims.reserve(claims_.size());
  gangs.reserve(gangs_.size());
  for (const auto& [key, pod] : pods_) pods.push_back(&pod);
  for (const auto& [key, claim] : claims_) claims.push_back(&claim);
  for (const auto& [key, gang] : gangs_) {
    gangs.push_back(&gang);
    if (!gang.pod_sets) continue;
    for (const Pod& pod : gang.pod_sets->placeholders) pods.push_back(&pod);
  }
  return ledger_.Audit(pods, claims, gangs);
}

}  // namespace berth::core
