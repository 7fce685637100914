// Where each kind of object goes, and the order in which changes are settled.

#include "core/engine/cache/cache.h"

#include <algorithm>
#include <array>
#include <concepts>
#include <utility>

#include "core/engine/cache/shapes.h"
#include "core/engine/gang/earliest.h"
#include "model/workload/annotations.h"

namespace berth::core {
namespace {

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

CachePart::CachePart(Cache& cache)
    : cache_(cache),
      ledger_(cache.ledger()),
      changes_(cache.changes()),
      catalog_(cache.catalog()),
      policy_(cache.policy()) {}

void Cache::Put(api::Object object) {
  devices::Inventory& inventory = ledger_.inventory();
  std::visit(Cases{
                 [&](api::Node& node) { ledger_.PutNode(std::move(node)); },
                 [&](api::ResourceClaimTemplate& source) { pod_sets_.PutTemplate(source); },
                 [&](api::Pod& pod) { pods_.Put(std::move(pod)); },
                 [&](api::ResourceClaim& claim) { claims_.Put(std::move(claim)); },
                 [&](api::PodGroup& group) {
                   SetAutomaticGroup(group, true);
                   gangs_.PutGroup(std::move(group));
                 },
                 [&](api::Namespace& each) { SetNamespace(each, true); },
                 [&](api::Workload& each) { SetWorkload(each, true); },
                 [&](api::PriorityClass& each) {
                   if (catalog_.Put(each, true)) gangs_.TouchAll();
                 },
                 [&](api::DeviceClass& device_class) {
                   inventory.Put(std::move(device_class));
                   classes_changed_ = true;
                 },
                 [&]<OneOf<api::ResourceSlice, api::DeviceTaintRule> T>(T& each) { inventory.Put(std::move(each)); },
                 [&]<Storage T>(T& each) {
                   ledger_.volumes().Put(std::move(each));
                   pods_.NoteVolumesChanged();
                 },
                 [&]<OneOf<api::DisruptionBudget, api::Queue> T>(T& each) { PutOne(std::move(each)); },
                 [&]<OneOf<api::HyperNode, api::ComputeDomain> T>(T& each) { PutOne(std::move(each)); },
                 [&](api::NodeResourceTopology& each) { ledger_.numa().Put(std::move(each)); },
                 [&](api::RuntimeClass&) {},
                 [&](api::Reservation& each) { bookings_.Put(std::move(each)); },
             },
             object);
}

void Cache::Erase(const api::Object& object) {
  const api::Meta& meta = api::MetaOf(object);
  devices::Inventory& inventory = ledger_.inventory();
  std::visit(Cases{
                 [&](const api::Node&) { ledger_.EraseNode(meta.name); },
                 [&](const api::Pod&) { pods_.Erase(meta.key()); },
                 [&](const api::ResourceClaim&) { claims_.Erase(meta.key()); },
                 [&](const api::ResourceClaimTemplate&) { pod_sets_.EraseTemplate(meta.key()); },
                 [&](const api::PodGroup& group) {
                   SetAutomaticGroup(group, false);
                   gangs_.EraseGroup(workload::KeyOfGroup(group));
                 },

                 [&](const api::Queue&) { EraseQueue(meta.name); },
                 [&](const api::Namespace& each) { SetNamespace(each, false); },
                 [&](const api::Workload& each) { SetWorkload(each, false); },
                 [&](const api::PriorityClass& each) {
                   if (catalog_.Put(each, false)) gangs_.TouchAll();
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
                   pods_.NoteVolumesChanged();
                 },
                 [&](const api::HyperNode&) {
                   if (ledger_.network().Erase(meta.name)) NetworkChanged();
                 },
                 [&](const api::NodeResourceTopology&) { ledger_.numa().Erase(meta.name); },
                 [&](const api::ComputeDomain& each) { catalog_.Put(each, false); },
                 [&](const api::RuntimeClass&) {},
                 [&](const api::Reservation&) { bookings_.Erase(meta.name); },
             },
             object);
}

void Cache::SetAutomaticGroup(const api::PodGroup& object, bool exists) {
  if (object.foreign() || !catalog_.Put(object, exists)) return;
  const GangInfo* known = gangs_.Find(workload::KeyOfGroup(object));
  const api::Meta& meta = exists || known == nullptr || !known->object ? object.meta : known->object->meta;
  if (meta.controller) gangs_.RefreshPodsOf(meta.ns, meta.controller->name);
}

void Cache::SetWorkload(const api::Workload& object, bool exists) {
  const api::Workload* known =
      object.detail ? catalog_.FindWorkload(object.kind, object.meta.ns, object.meta.name) : nullptr;
  const bool same_detail = exists && workload::DigestOf(object) == (known != nullptr ? workload::DigestOf(*known) : 0);
  if (catalog_.Put(object, exists)) gangs_.RefreshPodsOf(object.meta.ns, object.meta.name);
  if (object.detail && !same_detail) gangs_.TouchGangsOf(object.meta);
}

void Cache::SetNamespace(const api::Namespace& object, bool exists) {
  exists ? ledger_.neighbours().Put(object) : ledger_.neighbours().RemoveNamespace(object.meta.name);
  changes_.neighbours = true;
  if (!catalog_.Put(object, exists)) return;
  pods_.RefreshIf(
      [&](const Pod& pod) { return pod.object.meta.ns == object.meta.name && !catalog_.IsOurs(pod.object); });
  gangs_.TouchAll();
}

void Cache::PutOne(api::DisruptionBudget object) {
  // An adopted pod keeps the protection that it had, and gains none.
  if (!recovering_ && object.selector && !budgets_.Knows(object)) {
    for (auto& [key, pod] : pods_.all()) {
      if (pod.adopted && Covers(object, pod.object) && budgets_.Covering(pod.object).empty()) standings_.Stamp(pod);
    }
  }
  budgets_.Put(std::move(object));
  changes_.victims = changes_.any = true;
}

void Cache::PutOne(api::Queue object) {
  if (catalog_.Put(object, true)) gangs_.TouchAll();
  const Queue& queue = ledger_.queues().Named(object.meta.name);
  const QueueLimits limits = LimitsOf(object.meta);
  const bool same_shapes = queue.spec().node_groups == object.spec.node_groups &&
                           queue.limits.max_run_time == limits.max_run_time && queue.limits.defaults == limits.defaults;
  const bool same_place = queue.exists && queue.spec().parent == object.spec.parent;
  const bool same_mode = workload::Setting(queue.object.meta, workload::kEvictionMode) ==
                         workload::Setting(object.meta, workload::kEvictionMode);
  if (!ledger_.queues().Put(std::move(object)) && same_mode) return;
  changes_.demand = queues_changed_ = true;
  // Queues that wait for it as their parent are not under it yet.
  if (!same_shapes || !same_place) {
    pods_.RefreshIf([&](const Pod& pod) {
      return pod.gang != nullptr && (pod.gang->queue->IsUnder(queue) || pod.gang->queue->suspect);
    });
  }
  gangs_.TouchAll();
}

void Cache::EraseQueue(std::string_view name) {
  PutOne(api::Queue{.meta = {.name = std::string(name)}});
  ledger_.queues().Erase(name);
  catalog_.Put(api::Queue{.meta = {.name = std::string(name)}}, false);
  gangs_.TouchAll();
}

void Cache::PolicyChanged(const Policy& before) {
  ledger_.queues().Configure({.strict = policy_.reclaim == Policy::Reclaim::kStrict,
                              .ignore_stated_deserved = policy_.quota_model == Policy::QuotaModel::kProportion,
                              .cluster_grows = policy_.cluster_autoscaler,
                              .yield_after = policy_.yield_after});
  ledger_.SetAcceleratorsLast(policy_.accelerator_nodes != Policy::AcceleratorNodes::kOpen);
  ledger_.SetPremiumModels(policy_.premium_models);
  ledger_.SetPool(policy_.node_pool);
  SetNetworkTiers();
  ledger_.Unsettle();
  if (before.max_reclaim_delay != policy_.max_reclaim_delay)
    pods_.RefreshIf([](const Pod& pod) { return pod.assignment.has_value(); });
  if (before.scheduler_names != policy_.scheduler_names) {
    adopting_ = true;
    pods_.RefreshIf([](const Pod&) { return true; });
    pod_sets_.Reread();
  }
  gangs_.TouchAll();
}

void Cache::Settle(Instant now, uint64_t moment) {
  now_ = now;
  moment_ = moment;
  const bool gpu_keys_changed = std::exchange(queues_changed_, false) && ledger_.ReadGpuKeys();
  bookings_.Tick();
  failing_nodes_.Settle();
  departures_.Expire();
  standings_.ReviewBackfilled();
  const bool new_epoch = ledger_.Settle();
  keeps_.Settle(new_epoch);
  if (new_epoch) {
    changes_.cluster = true;
    claims_.Recharge();
    if (ledger_.inventory().TakeNominalChange()) classes_changed_ = true;
  }
  if (new_epoch || standings_.next_loss().value_or(Instant::max()) <= now) standings_.ReviewTerminating();
  if (std::exchange(classes_changed_, false)) {
    pods_.RefreshIf([](const Pod& pod) { return pod.pending(); });
    gangs_.TouchDescribed();
  }
  pods_.RefreshOutdated();
  // Pods take limits from the queues above theirs.
  ledger_.queues().Settle();
  if (gpu_keys_changed || (new_epoch && !ledger_.gpu_keys().empty())) RenewGpus();
  claims_.CountStoredAllocations();
  // A gang that turns out to be in another queue has its pods read again.
  do {
    pods_.AttachStale();
    gangs_.ResolveTouched();
  } while (pods_.any_stale());
  claims_.Close();
  SettleNuma();
  ledger_.DropUnusedNodes();
  if (new_epoch || names_counted_ != ledger_.names().size()) {
    ledger_.CountDevices();
    names_counted_ = ledger_.names().size();
  }
  ledger_.CountWithdrawnUse();
  ledger_.queues().Settle();
  if (new_epoch) bookings_.AssignNodes();
  NoteGrowth();
  if (ledger_.queues().overgrown()) {
    ledger_.queues().Prune(QueuesInUse(gangs_.all(), claims_.all()));
    ledger_.queues().Settle();
  }
  changes_.any = changes_.any || changes_.cluster || gangs_.any_touched();
  recovering_ = adopting_ = false;
}

// What a pod is sure to be charged under the GPU keys depends on which nodes there are.
void Cache::RenewGpus() {
  pods_.RefreshIf([&](const Pod& pod) { return HasOutdatedGpus(*this, pod); });
  gangs_.TouchAll();
}

// What is in use on a closed node counts towards the cluster, so an arrival there can leave more for the others.
void Cache::NoteGrowth() {
  for (size_t i = 0; i < ledger_.names().size(); ++i) {
    const Quantity capacity = ledger_.queues().Capacity(ResourceId(i)).value_or(Quantity());
    if (std::exchange(capacity_.at(ResourceId(i)), capacity) < capacity) changes_.released = true;
  }
}

std::optional<Instant> Cache::next_due() const {
  std::optional<Instant> due = Earliest(standings_.next_loss(), ledger_.rejections().next_expiry());
  for (const std::optional<Instant>& each : {standings_.next_overstay(), keeps_.next_due(), bookings_.next_due()}) {
    due = Earliest(due, each);
  }
  return due;
}

std::vector<std::string> Cache::Audit() const {
  std::vector<const Pod*> pods;
  std::vector<const Claim*> claims;
  std::vector<const Gang*> gangs;
  pods.reserve(pods_.all().size());
  claims.reserve(claims_.all().size());
  gangs.reserve(gangs_.all().size());
  for (const auto& [key, pod] : pods_.all()) pods.push_back(&pod);
  for (const auto& [key, claim] : claims_.all()) claims.push_back(&claim);
  for (const auto& [key, gang] : gangs_.all()) {
    gangs.push_back(&gang);
    if (!gang.pod_sets) continue;
    for (const Pod& pod : gang.pod_sets->placeholders) pods.push_back(&pod);
  }
  return ledger_.Audit(pods, claims, gangs);
}

}  // namespace berth::core
