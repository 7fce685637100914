#include "scheduler/inputs/volcano_policy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "k8s/api/volcano_config_map.h"
#include "scheduler/inputs/volcano_config.h"

namespace berth::scheduler {

void VolcanoPolicy::Put(const api::Object& object) {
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
    warn_("ignoring the policy stored on Queue root: " + stored.error().message);
  }
}

std::optional<Config> VolcanoPolicy::Current() const {
  if (read_) return read_;
  if (stored_ || !broken_) return stored_;
  return Config{.reclaim = core::Policy::Reclaim::kOff, .preemption = false};
}

bool VolcanoPolicy::PutConfig(std::string_view text) {
  if (text_ == text) return false;
  text_ = text;
  const Result<VolcanoConfig> config = ParseVolcanoConfig(text, api::kVolcanoConfigKey);
  if (!config) {
    broken_ = true;
    warn_("Volcano's ConfigMap is broken; the last good policy stays: " + config.error().message);
  } else {
    read_ = config->defaults;
    if (!config->ignored.empty()) {
      warn_(fmt::format("berth does not act on these parts of Volcano's ConfigMap: {}",
                        fmt::join(config->ignored, ", ")));
    }
  }
  return true;
}

}  // namespace berth::scheduler
