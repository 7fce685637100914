#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "k8s/api/meta.h"
#include "k8s/api/selectors.h"

namespace berth::api {

// On a claim. A scheduler sets it to a node's name to have a volume provisioned there, and the provisioner removes it
// when it gives up.
inline constexpr std::string_view kSelectedNodeAnnotation = "volume.kubernetes.io/selected-node";
// On a volume, as "yes". Whoever sets spec.claimRef on a volume that no user had reserved sets this too, so that the
// volume controller frees the volume again if the claim is bound elsewhere.
inline constexpr std::string_view kBoundByControllerAnnotation = "pv.kubernetes.io/bound-by-controller";

struct PersistentVolume {
  Meta meta;
  std::string storage_class;
  std::string attributes_class;
  Quantity capacity;
  std::vector<std::string> access_modes;
  bool block = false;
  // Absent if every node can reach it.
  std::optional<NodeSelector> node_affinity;
  // spec.claimRef: the claim that it is bound to or reserved for. A reservation may leave the uid empty.
  std::optional<Ref> claim;
  // The CSI driver and its name for the volume, also for an in-tree disk that a driver serves. Otherwise empty.
  std::string driver;
  std::string handle;
  // Its phase is Available, or it has none, as in a manifest.
  bool available = true;

  // Whether spec.claimRef names this claim.
  [[nodiscard]] bool IsFor(const Meta& wanted) const {
    return claim && claim->ns == wanted.ns && claim->name == wanted.name &&
           (claim->uid.empty() || claim->uid == wanted.uid);
  }
};

struct PersistentVolumeClaim {
  Meta meta;
  // Absent in a claim that is still to be given the default class.
  std::optional<std::string> storage_class;
  std::string attributes_class;
  std::optional<Quantity> request;
  std::vector<std::string> access_modes;
  bool block = false;
  // Over the labels of volumes.
  LabelSelector selector;
  // spec.volumeName, which may be set before the claim is bound.
  std::string volume;
  // The volume controller has completed the binding to `volume`. Only then may a pod that uses the claim be bound.
  bool bound = false;
  // Its volume is gone.
  bool lost = false;
  // The value of kSelectedNodeAnnotation, or empty.
  std::string selected_node;

  [[nodiscard]] bool single_pod() const {
    return std::ranges::find(access_modes, "ReadWriteOncePod") != access_modes.end();
  }
};

struct StorageClass {
  Meta meta;
  // The CSI driver's name in place of an in-tree provisioner that it serves. Empty if the class provisions nothing.
  std::string provisioner;
  bool waits_for_consumer = false;
  bool is_default = false;
  // Absent if it provisions for every node.
  std::optional<NodeSelector> allowed_topologies;
};

// Named after its node.
struct CsiNode {
  Meta meta;
  // How many volumes the node can attach, for each driver that states a limit.
  StringMap<int32_t> limits;
};

struct CsiDriver {
  Meta meta;
  // It publishes CSIStorageCapacity objects, and has no room where it publishes none.
  bool reports_capacity = false;
};

struct CsiStorageCapacity {
  Meta meta;
  std::string storage_class;
  // Over the labels of nodes. An absent selector matches none.
  std::optional<LabelSelector> nodes;
  std::optional<Quantity> capacity;
  // maximumVolumeSize, else capacity.
  std::optional<Quantity> largest_volume;
};

struct VolumeAttachment {
  Meta meta;
  std::string driver;
  std::string node;
  // The PersistentVolume's name. Empty for an inline volume.
  std::string volume;
};

// The CSI driver that serves an in-tree disk, by the volume's field (such as "gcePersistentDisk"). Empty if none does.
std::string_view DriverOfDiskType(std::string_view disk_type);

}  // namespace berth::api
