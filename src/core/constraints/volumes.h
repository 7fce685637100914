#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/id.h"
#include "base/result.h"
#include "k8s/api/cluster.h"
#include "k8s/api/object.h"
#include "k8s/api/pod.h"

namespace berth::core {

// What to do about one unbound WaitForFirstConsumer claim before its pod is bound.
struct VolumeBinding {
  api::Ref claim;
  // The PersistentVolume to bind it to. Empty to have one provisioned.
  std::string volume;
  // If `volume` is empty, the node to provision it for. That is the pod's own, unless several nodes can mount the claim
  // and another pod chose first. Whether the pod's node reaches the volume is known only once the claim is bound.
  std::string selected_node;

  bool operator==(const VolumeBinding&) const = default;
};

using VolumePlan = std::vector<VolumeBinding>;

// The constraints that storage puts on placement.
class Volumes {
 public:
  Volumes();
  Volumes(const Volumes&) = delete;
  Volumes& operator=(const Volumes&) = delete;
  ~Volumes();

  // A node may change while pods are on it, and is removed only once none is.
  void PutNode(NodeId id, std::shared_ptr<const api::Node> node);
  void RemoveNode(NodeId id);
  // `object` is one of the types in api/storage.h. Of one that is erased, only the type and the key are read.
  void Put(api::Object object);
  void Erase(const api::Object& object);

  // Exact inverses, whatever is put or erased between them. The plan's volumes and nodes count as chosen for other
  // pods too. `pod` must stay where it is, unchanged, from one to the other.
  void Add(const api::Pod& pod, NodeId node, const VolumePlan& plan);
  void Remove(const api::Pod& pod, NodeId node, const VolumePlan& plan);

  // An error if the pod's claims keep it off every node, whatever else runs: one is missing, being deleted, or waits
  // to be bound by someone else.
  [[nodiscard]] Result<> Ready(const api::Pod& pod) const;
  // For a pod that is Ready and not added. The error is static text that reads on from "3 nodes: ".
  [[nodiscard]] Result<VolumePlan, std::string_view> Fit(const api::Pod& pod, NodeId node) const;

  [[nodiscard]] const api::PersistentVolumeClaim* FindClaim(std::string_view key) const;
  [[nodiscard]] const api::PersistentVolume* FindVolume(std::string_view name) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace berth::core
