#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/id.h"
#include "base/result.h"
#include "base/string_map.h"
#include "core/constraints/multimap.h"
#include "core/constraints/storage_catalog.h"
#include "core/constraints/volumes.h"
#include "k8s/api/cluster.h"
#include "k8s/api/storage.h"

namespace berth::core {

// Finds a volume, or a node to provision one for, for claims that wait for their first consumer. Remembers what was
// chosen for pods that are placed but whose claims are not bound yet.
class ClaimBinder {
 public:
  // Both must outlive the binder. `nodes` is indexed by NodeId.
  ClaimBinder(const StorageCatalog& catalog, const std::vector<std::shared_ptr<const api::Node>>& nodes)
      : catalog_(catalog), nodes_(nodes) {}

  // Exact inverses.
  void Choose(const VolumeBinding& binding, NodeId node);
  void Unchoose(const VolumeBinding& binding, NodeId node);
  // After the claim with that key is put in the catalog or erased from it.
  void ClaimChanged(const std::string& key);

  // For the distinct, unbound claims of one pod. A claim keeps the node or volume that it has been given already. The
  // others, smallest first, each take the smallest volume that suits them, or failing that are provisioned.
  [[nodiscard]] Result<VolumePlan, std::string_view> Plan(std::vector<const api::PersistentVolumeClaim*> claims,
                                                          NodeId node) const;

 private:
  struct Choice {
    VolumeBinding binding;
    // The pod's.
    NodeId node;

    bool operator==(const Choice&) const = default;
  };

  // A volume that is still to be provisioned, and so is missing from what its driver reports.
  struct Promise {
    std::string storage_class;
    Quantity size;
    NodeId node;
  };

  using Verdict = Result<VolumeBinding, std::string_view>;

  // Prefers that of a pod on the selected node.
  [[nodiscard]] const Choice* ChoiceFor(const api::PersistentVolumeClaim& claim) const;
  [[nodiscard]] bool IsChosen(const api::PersistentVolume& volume) const;
  [[nodiscard]] Verdict Decide(const api::PersistentVolumeClaim& claim, NodeId node, const VolumePlan& so_far) const;
  [[nodiscard]] const api::PersistentVolume* ReservedVolume(const api::PersistentVolumeClaim& claim,
                                                            const api::StorageClass& storage_class) const;
  [[nodiscard]] const api::PersistentVolume* SmallestFreeVolume(const api::PersistentVolumeClaim& claim,
                                                                const api::StorageClass& storage_class, NodeId node,
                                                                const VolumePlan& so_far) const;
  [[nodiscard]] Verdict Provision(const api::PersistentVolumeClaim& claim, const api::StorageClass& storage_class,
                                  NodeId node, const std::string& selected_node) const;
  [[nodiscard]] bool HasRoom(const api::CsiStorageCapacity& capacity, const api::PersistentVolumeClaim& claim) const;

  const StorageCatalog& catalog_;
  const std::vector<std::shared_ptr<const api::Node>>& nodes_;
  StringMultimap<Choice> choices_by_claim_;
  StringMultimap<api::Ref> claims_by_chosen_volume_;
  StringTable<Promise> promises_by_claim_;
};

}  // namespace berth::core
