#include "scheduler/volcano_defaults.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/log.h"
#include "scheduler/rival.h"
#include "scheduler/volcano_config.h"

namespace berth::scheduler {
namespace {

constexpr std::string_view kVolcanoConfigMap = "volcano-scheduler-configmap";
constexpr std::string_view kVolcanoConfigKey = "volcano-scheduler.conf";

}  // namespace

VolcanoDefaults::VolcanoDefaults(kube::Loop& loop, kube::Transport& transport, std::function<void()> changed)
    : changed_(std::move(changed)),
      watcher_(
          loop, transport, {.api_version = "v1", .plural = "configmaps"},
          {.ns = std::string(kVolcanoNamespace), .field_selector = fmt::format("metadata.name={}", kVolcanoConfigMap)},
          {.put = [this](api::Json config_map) { PutConfigMap(config_map); },
           .erase = [](const api::Ref&) { LogInfo("Volcano's ConfigMap is gone; its last good policy stays"); },
           .synced = changed_,
           .unavailable =
               [](kube::Unavailable, const std::string& message) {
                 LogError("deciding nothing until berth may look for Volcano's ConfigMap: " + message);
               }}) {}

void VolcanoDefaults::Put(const api::Object& object) {
  const auto* queue = std::get_if<api::Queue>(&object);
  if (queue == nullptr || queue->meta.name != "root") return;
  const std::string* text = Find(queue->meta.annotations, kVolcanoPolicyAnnotation);
  if (text == nullptr || *text == stored_text_) return;
  stored_text_ = *text;
  const Result<Config> stored = ParseConfig(*text, kVolcanoPolicyAnnotation);
  if (stored) {
    stored_ = Config{.reclaim = stored->reclaim, .preemption = stored->preemption, .quota_model = stored->quota_model};
  } else {
    broken_ = true;
    LogWarning("ignoring the policy stored on Queue root: " + stored.error().message);
  }
}

std::optional<Config> VolcanoDefaults::Current() const {
  if (read_) return read_;
  if (stored_ || !broken_) return stored_;
  return Config{.reclaim = core::Policy::Reclaim::kOff, .preemption = false};
}

void VolcanoDefaults::PutConfigMap(api::Json config_map) {
  const std::string_view text = config_map["data"][kVolcanoConfigKey].View();
  if (text_ == text) return;
  text_ = text;
  const Result<VolcanoConfig> config = ParseVolcanoConfig(text, kVolcanoConfigKey);
  if (!config) {
    broken_ = true;
    LogWarning("Volcano's ConfigMap is broken; the last good policy stays: " + config.error().message);
  } else {
    read_ = config->defaults;
    if (!config->ignored.empty()) {
      LogWarning(fmt::format("berth does not act on these parts of Volcano's ConfigMap: {}",
                             fmt::join(config->ignored, ", ")));
    }
  }
  changed_();
}

}  // namespace berth::scheduler
