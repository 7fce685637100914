#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/object.h"
#include "kube/backoff.h"
#include "kube/watcher.h"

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
  kCoschedulingGroup,
  kDeviceClass,
  kResourceSlice,
  kClaim,
  kClaimTemplate,
  kDeviceTaintRule,
};

// Watches every collection, in the best version that the cluster serves. One that is not served is empty, and is
// picked up when it appears. An object that cannot be decoded is logged and skipped.
class Sources {
 public:
  struct Callbacks {
    std::function<void(api::Object)> put;
    // Only the type and the reference are set.
    std::function<void(const api::Object&)> erase;
    // `synced` may have become true.
    std::function<void()> listed;
  };

  Sources(kube::Loop& loop, kube::Transport& transport, Callbacks callbacks);
  Sources(const Sources&) = delete;
  Sources& operator=(const Sources&) = delete;

  // Whether every collection has been listed, or is known not to be served.
  [[nodiscard]] bool synced() const;
  [[nodiscard]] bool Serves(Kind kind) const { return At(kind).served; }
  [[nodiscard]] bool HasStatusSubresource(Kind kind) const { return At(kind).has_status; }
  [[nodiscard]] api::Type TypeOf(Kind kind) const { return At(kind).type; }
  [[nodiscard]] kube::Resource ResourceOf(Kind kind) const;

  // Takes the object in the reply to a write or a read as if the watch had brought it, so that events from before that
  // reply are dropped.
  void Record(Kind kind, std::string_view body);

 private:
  struct Source {
    api::Type type;
    std::optional<kube::Watcher> watcher;
    bool served = false;
    bool has_status = false;
    // Discovery, or a list, has said that it is not served.
    bool absent = false;
  };

  [[nodiscard]] const Source& At(Kind kind) const { return sources_[std::to_underlying(kind)]; }
  void Watch(Kind kind, std::string_view api_version);
  void OnUnavailable(Kind kind, kube::Unavailable why, const std::string& message);
  void Discover();
  void OnDiscovered();
  void Choose(Kind kind);

  kube::Loop& loop_;
  kube::Transport& transport_;
  Callbacks callbacks_;
  api::JsonParser parser_;
  std::vector<Source> sources_;

  // The round of discovery under way: what each API version serves, once it has answered.
  StringMap<std::optional<Result<std::vector<std::string>>>> discovered_;
  std::vector<kube::Handle> questions_;
  kube::Backoff discovery_pause_;
  kube::Handle next_discovery_;
};

}  // namespace berth::scheduler
