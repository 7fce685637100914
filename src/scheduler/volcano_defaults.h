#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "api/object.h"
#include "kube/watcher.h"
#include "scheduler/config.h"

namespace berth::scheduler {

// On the root Queue: the defaults last read from Volcano's ConfigMap.
inline constexpr std::string_view kVolcanoPolicyAnnotation = "berth.dev/volcano-policy";

// Follows Volcano's ConfigMap. If that breaks or vanishes the last good defaults stay, in a later process too; if it
// has only ever been seen broken, they evict nothing.
class VolcanoDefaults {
 public:
  // `changed` is called when `synced` or `Current` may have changed.
  VolcanoDefaults(kube::Loop& loop, kube::Transport& transport, std::function<void()> changed);

  // To be told of every object that the watches bring.
  void Put(const api::Object& object);

  [[nodiscard]] bool synced() const { return watcher_.synced(); }
  // Nothing if the cluster has never had the ConfigMap.
  [[nodiscard]] std::optional<Config> Current() const;

 private:
  void PutConfigMap(api::Json config_map);

  std::function<void()> changed_;
  std::optional<std::string> text_;
  std::optional<Config> read_;
  std::string stored_text_;
  std::optional<Config> stored_;
  bool broken_ = false;
  kube::Watcher watcher_;
};

}  // namespace berth::scheduler
