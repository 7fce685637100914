#include "scheduler/volcano_defaults.h"

#include <fmt/format.h>

#include "base/log.h"
#include "k8s/api/volcano_config_map.h"

namespace berth::scheduler {

VolcanoDefaults::VolcanoDefaults(kube::Loop& loop, kube::Transport& transport, std::function<void()> changed)
    : changed_(std::move(changed)),
      policy_([](const std::string& warning) { LogWarning(warning); }),
      watcher_(loop, transport, {.api_version = "v1", .plural = "configmaps"},
               {.ns = std::string(api::kVolcanoConfigNamespace),
                .field_selector = fmt::format("metadata.name={}", api::kVolcanoConfigMap)},
               {.put = [this](api::Json config_map) { PutConfigMap(config_map); },
                .erase = [](const api::Ref&) { LogInfo("Volcano's ConfigMap is gone; its last good policy stays"); },
                .synced = changed_,
                .unavailable =
                    [](kube::Unavailable, const std::string& message) {
                      LogError("deciding nothing until berth may look for Volcano's ConfigMap: " + message);
                    }}) {}

void VolcanoDefaults::PutConfigMap(api::Json config_map) {
  if (policy_.PutConfig(config_map["data"][api::kVolcanoConfigKey].View())) changed_();
}

}  // namespace berth::scheduler
