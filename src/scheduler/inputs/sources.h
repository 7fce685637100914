#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "k8s/api/object.h"
#include "k8s/runtime/watches.h"

namespace berth::scheduler {

// The collections that scheduling depends on.
enum class Kind : uint8_t {
  kPod,
  kNode,
  kNamespace,
  kPriorityClass,
  kDisruptionBudget,
  kReplicaSet,
  kStatefulSet,
  kDaemonSet,
  kJob,
  kVolume,
  kVolumeClaim,
  kStorageClass,
  kCsiNode,
  kCsiDriver,
  kCsiStorageCapacity,
  kVolumeAttachment,
  kQueue,
  kPodGroup,

  kDeviceClass,
  kResourceSlice,
  kClaim,
  kClaimTemplate,
  kDeviceTaintRule,
  kHyperNode,
  kNodeResourceTopology,
  kComputeDomain,
  kReservation,
  // The adapters' collections follow, from this one on.
  kFirstAdapted,
};

// In the order of Kind.
std::vector<live::Collection> SchedulingCollections();
// Those from kFirstAdapted on.
std::vector<live::Collection> AdaptedCollections();
// Of a PodGroup with that api_version.
Kind KindOfGroup(std::string_view api_version);

// The collections of Kind, decoded. An object that cannot be decoded is logged and skipped.
class Sources {
 public:
  struct Callbacks {
    std::function<void(api::Object)> put;
    // Only the type and the reference are set.
    std::function<void(const api::Object&)> erase;
    // `synced` or `current` may have become true.
    std::function<void()> listed;
  };

  Sources(live::Watches& watches, Callbacks callbacks);
  Sources(const Sources&) = delete;
  Sources& operator=(const Sources&) = delete;

  // Whether every collection has been listed, or is known not to be served. Topology may be forbidden too.
  [[nodiscard]] bool synced() const;
  // Whether, besides, it is known who holds what now: pods, nodes, claims and slices are not behind.
  [[nodiscard]] bool current() const;
  [[nodiscard]] bool Serves(Kind kind) const { return At(kind).served(); }
  [[nodiscard]] bool HasStatusSubresource(Kind kind) const { return At(kind).has_status(); }
  [[nodiscard]] api::Type TypeOf(Kind kind) const { return At(kind).type(); }
  [[nodiscard]] kube::Resource ResourceOf(Kind kind) const { return At(kind).resource(); }
  void Record(Kind kind, std::string_view body) { At(kind).Record(body); }

 private:
  [[nodiscard]] live::Feed& At(Kind kind) const { return *feeds_[std::to_underlying(kind)]; }
  void Put(Kind kind, api::Json json) const;
  void Erase(Kind kind, const api::Ref& ref) const;

  Callbacks callbacks_;
  std::vector<live::Feed*> feeds_;
};

}  // namespace berth::scheduler
