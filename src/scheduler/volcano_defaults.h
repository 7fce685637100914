#pragma once

#include <functional>
#include <optional>

#include "k8s/api/object.h"
#include "k8s/client/watcher.h"
#include "scheduler/inputs/volcano_policy.h"

namespace berth::scheduler {

// Keeps a VolcanoPolicy in line with the cluster's ConfigMap.
class VolcanoDefaults {
 public:
  // `changed` is called when `synced` or `Current` may have changed.
  VolcanoDefaults(kube::Loop& loop, kube::Transport& transport, std::function<void()> changed);

  // To be told of every object that the watches bring.
  void Put(const api::Object& object) { policy_.Put(object); }

  [[nodiscard]] bool synced() const { return watcher_.synced(); }
  // Nothing if the cluster has never had the ConfigMap.
  [[nodiscard]] std::optional<Config> Current() const { return policy_.Current(); }

 private:
  void PutConfigMap(api::Json config_map);

  std::function<void()> changed_;
  VolcanoPolicy policy_;
  kube::Watcher watcher_;
};

}  // namespace berth::scheduler
