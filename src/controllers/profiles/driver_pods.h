#pragma once

#include <functional>
#include <optional>
#include <string>

#include "controllers/profiles/rollout.h"
#include "k8s/runtime/watches.h"

namespace berth::profiles {

// Follows the driver's DaemonSet, which replaces a pod only once that is deleted, and its pods.
class DriverPods {
 public:
  // `daemon_set` is "namespace/name", or empty for none. `changed` gets each node whose answer may differ.
  DriverPods(live::Watches& watches, const std::string& daemon_set, std::function<void(const std::string&)> changed);

  [[nodiscard]] std::optional<DriverPod> On(const std::string& node) const;

 private:
  struct Version {
    // The chart's digest of what decides the driver. May be empty.
    std::string revision;
    std::string image;
  };
  struct Pod {
    DriverPod standing;
    Version version;
  };

  static Version VersionOf(api::Json pod);
  void SetWanted(std::optional<Version> wanted);
  void PutPod(api::Json object);
  void ErasePod(const api::Ref& ref);

  std::string name_;
  std::function<void(const std::string&)> changed_;
  std::optional<Version> wanted_;
  // By node.
  StringMap<Pod> pods_;
};

}  // namespace berth::profiles
