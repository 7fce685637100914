#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/string_map.h"
#include "core/constraints/label_index.h"
#include "core/constraints/multimap.h"
#include "k8s/api/cluster.h"
#include "k8s/api/storage.h"

namespace berth::core {

// The storage objects as the API server has them, indexed for placement. Pointers last until the object is put again or
// erased.
class StorageCatalog {
 public:
  void Put(api::PersistentVolume volume);
  void Put(api::PersistentVolumeClaim claim);
  void Put(api::StorageClass storage_class);
  void Put(api::CsiNode node);
  void Put(api::CsiDriver driver);
  void Put(api::CsiStorageCapacity capacity);
  void Put(api::VolumeAttachment attachment);
  // Only the key is read.
  void Erase(const api::PersistentVolume& volume);
  void Erase(const api::PersistentVolumeClaim& claim);
  void Erase(const api::StorageClass& storage_class);
  void Erase(const api::CsiNode& node);
  void Erase(const api::CsiDriver& driver);
  void Erase(const api::CsiStorageCapacity& capacity);
  void Erase(const api::VolumeAttachment& attachment);

  // Each is null if there is no such object.
  [[nodiscard]] const api::PersistentVolume* Volume(std::string_view name) const { return Find(volumes_, name); }
  [[nodiscard]] const api::PersistentVolumeClaim* Claim(std::string_view key) const { return Find(claims_, key); }
  [[nodiscard]] const api::CsiNode* CsiNode(std::string_view name) const { return Find(csi_nodes_, name); }
  [[nodiscard]] const api::CsiDriver* Driver(std::string_view name) const { return Find(drivers_, name); }
  [[nodiscard]] const api::StorageClass* ClassOf(const api::PersistentVolumeClaim& claim) const;

  // The volumes whose spec.claimRef has the claim's namespace and name.
  [[nodiscard]] std::span<const api::PersistentVolume* const> ReservedFor(const api::Meta& claim) const {
    return ValuesAt(volumes_by_claim_, claim.key());
  }
  // The available, unreserved volumes of that class that the node can reach, in no stated order.
  [[nodiscard]] std::vector<const api::PersistentVolume*> FreeVolumes(std::string_view storage_class,
                                                                      const api::Node& node) const;
  // The capacities of that class that the node can reach, in no stated order.
  [[nodiscard]] std::vector<const api::CsiStorageCapacity*> Capacities(std::string_view storage_class,
                                                                       const api::Node& node) const;
  [[nodiscard]] std::span<const api::VolumeAttachment* const> AttachmentsOn(std::string_view node) const {
    return ValuesAt(attachments_by_node_, node);
  }

 private:
  StringTable<api::PersistentVolume> volumes_;
  StringTable<api::PersistentVolumeClaim> claims_;
  StringTable<api::StorageClass> classes_;
  StringTable<api::CsiNode> csi_nodes_;
  StringTable<api::CsiDriver> drivers_;
  StringTable<api::CsiStorageCapacity> capacities_;
  StringTable<api::VolumeAttachment> attachments_;

  StringMultimap<const api::PersistentVolume*> volumes_by_claim_;
  StringTable<LabelIndex<const api::PersistentVolume>> free_volumes_by_class_;
  StringTable<LabelIndex<const api::CsiStorageCapacity>> capacities_by_class_;
  StringMultimap<const api::VolumeAttachment*> attachments_by_node_;
};

// Whether the volume's node affinity admits the node.
bool Reaches(const api::Node& node, const api::PersistentVolume& volume);
// Whether the volume's zone and region labels admit the node. A node with no such label at all is in every zone.
bool InZoneOf(const api::Node& node, const api::PersistentVolume& volume);

}  // namespace berth::core
