#include "core/constraints/storage_catalog.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <string>
#include <utility>

namespace berth::core {
namespace {

// A volume's label, and the node's label to read if it has none of that name.
struct ZoneKey {
  std::string_view key;
  std::string_view successor;
};

constexpr std::string_view kZoneLabel = "topology.kubernetes.io/zone";
constexpr std::string_view kRegionLabel = "topology.kubernetes.io/region";
constexpr std::array<ZoneKey, 4> kZoneKeys = {
    {{.key = kZoneLabel, .successor = kZoneLabel},
     {.key = kRegionLabel, .successor = kRegionLabel},
     {.key = "failure-domain.beta.kubernetes.io/zone", .successor = kZoneLabel},
     {.key = "failure-domain.beta.kubernetes.io/region", .successor = kRegionLabel}}};

// `zones` are joined by two underscores. A list with an empty entry is malformed, and admits every node.
bool AmongZones(std::string_view zones, const std::string* zone) {
  if (zones.empty()) return true;
  return std::ranges::any_of(std::views::split(zones, std::string_view("__")), [&](const auto& entry) {
    return entry.empty() || (zone != nullptr && std::ranges::equal(entry, *zone));
  });
}

bool IsFree(const api::PersistentVolume& volume) { return !volume.claim && volume.available && !volume.meta.deleted; }

std::span<const api::Requirement> NodeRequirements(const api::PersistentVolume& volume) {
  if (!volume.node_affinity || volume.node_affinity->terms.size() != 1) return {};
  return volume.node_affinity->terms.front().expressions;
}

template <typename Item>
void Unfile(StringTable<LabelIndex<const Item>>& by_class, const Item& item) {
  const auto index = by_class.find(item.storage_class);
  index->second.Erase(&item);
  if (index->second.empty()) by_class.erase(index);
}

template <typename Table, typename Object>
const Object& Store(Table& table, Object object) {
  std::string key = object.meta.key();
  return table.insert_or_assign(std::move(key), std::move(object)).first->second;
}

}  // namespace

bool Reaches(const api::Node& node, const api::PersistentVolume& volume) {
  return !volume.node_affinity || api::Matches(*volume.node_affinity, node.meta.name, node.meta.labels);
}

bool InZoneOf(const api::Node& node, const api::PersistentVolume& volume) {
  const api::Labels& labels = node.meta.labels;
  const auto admits = [&](const ZoneKey& zone_key) {
    const std::string* zones = Find(volume.meta.labels, zone_key.key);
    if (zones == nullptr) return true;
    const std::string* zone = Find(labels, zone_key.key);
    return AmongZones(*zones, zone != nullptr ? zone : Find(labels, zone_key.successor));
  };
  return std::ranges::all_of(kZoneKeys, admits) ||
         std::ranges::none_of(kZoneKeys, [&](const ZoneKey& zone_key) { return labels.contains(zone_key.key); });
}

void StorageCatalog::Put(api::PersistentVolume volume) {
  Erase(volume);
  const api::PersistentVolume& stored = Store(volumes_, std::move(volume));
  if (stored.claim) volumes_by_claim_[stored.claim->key()].push_back(&stored);
  if (IsFree(stored)) free_volumes_by_class_[stored.storage_class].Insert(&stored, NodeRequirements(stored));
}

void StorageCatalog::Erase(const api::PersistentVolume& volume) {
  const auto entry = volumes_.find(volume.meta.key());
  if (entry == volumes_.end()) return;
  const api::PersistentVolume& stored = entry->second;
  if (stored.claim) EraseOne(volumes_by_claim_, stored.claim->key(), &stored);
  if (IsFree(stored)) Unfile(free_volumes_by_class_, stored);
  volumes_.erase(entry);
}

void StorageCatalog::Put(api::CsiStorageCapacity capacity) {
  Erase(capacity);
  if (!capacity.nodes) return;
  const api::CsiStorageCapacity& stored = Store(capacities_, std::move(capacity));
  capacities_by_class_[stored.storage_class].Insert(&stored, stored.nodes->requirements);
}

void StorageCatalog::Erase(const api::CsiStorageCapacity& capacity) {
  const auto entry = capacities_.find(capacity.meta.key());
  if (entry == capacities_.end()) return;
  Unfile(capacities_by_class_, entry->second);
  capacities_.erase(entry);
}

void StorageCatalog::Put(api::VolumeAttachment attachment) {
  Erase(attachment);
  const api::VolumeAttachment& stored = Store(attachments_, std::move(attachment));
  attachments_by_node_[stored.node].push_back(&stored);
}

void StorageCatalog::Erase(const api::VolumeAttachment& attachment) {
  const auto entry = attachments_.find(attachment.meta.key());
  if (entry == attachments_.end()) return;
  EraseOne(attachments_by_node_, entry->second.node, &entry->second);
  attachments_.erase(entry);
}

void StorageCatalog::Put(api::PersistentVolumeClaim claim) { Store(claims_, std::move(claim)); }
void StorageCatalog::Put(api::StorageClass storage_class) { Store(classes_, std::move(storage_class)); }
void StorageCatalog::Put(api::CsiNode node) { Store(csi_nodes_, std::move(node)); }
void StorageCatalog::Put(api::CsiDriver driver) { Store(drivers_, std::move(driver)); }
void StorageCatalog::Erase(const api::PersistentVolumeClaim& claim) { claims_.erase(claim.meta.key()); }
void StorageCatalog::Erase(const api::StorageClass& storage_class) { classes_.erase(storage_class.meta.key()); }
void StorageCatalog::Erase(const api::CsiNode& node) { csi_nodes_.erase(node.meta.key()); }
void StorageCatalog::Erase(const api::CsiDriver& driver) { drivers_.erase(driver.meta.key()); }

const api::StorageClass* StorageCatalog::ClassOf(const api::PersistentVolumeClaim& claim) const {
  return claim.storage_class ? Find(classes_, *claim.storage_class) : nullptr;
}

std::vector<const api::PersistentVolume*> StorageCatalog::FreeVolumes(std::string_view storage_class,
                                                                      const api::Node& node) const {
  std::vector<const api::PersistentVolume*> volumes;
  if (const auto* index = Find(free_volumes_by_class_, storage_class)) {
    index->ForEachCandidate(node.meta, [&](const api::PersistentVolume& volume) {
      if (Reaches(node, volume)) volumes.push_back(&volume);
    });
  }
  return volumes;
}

std::vector<const api::CsiStorageCapacity*> StorageCatalog::Capacities(std::string_view storage_class,
                                                                       const api::Node& node) const {
  std::vector<const api::CsiStorageCapacity*> capacities;
  if (const auto* index = Find(capacities_by_class_, storage_class)) {
    index->ForEachCandidate(node.meta, [&](const api::CsiStorageCapacity& capacity) {
      if (api::Matches(*capacity.nodes, node.meta.labels)) capacities.push_back(&capacity);
    });
  }
  return capacities;
}

}  // namespace berth::core
