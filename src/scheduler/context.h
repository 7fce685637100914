#pragma once

#include <algorithm>
#include <string_view>

#include "core/engine/policy.h"
#include "k8s/client/loop.h"
#include "scheduler/editor.h"
#include "scheduler/inputs/sources.h"
#include "scheduler/live_names.h"

namespace berth::scheduler {

// What the parts that carry out the engine's effects share. All of it outlives them.
struct Context {
  kube::Loop& loop;
  const Sources& sources;
  WriteQueue& writes;
  Editor& editor;
  Events& events;
  // The policy in force, which changes live.
  const core::Policy& policy;

  [[nodiscard]] bool AnswersTo(std::string_view scheduler_name) const {
    return std::ranges::find(policy.scheduler_names, scheduler_name) != policy.scheduler_names.end();
  }
};

inline Kind KindOf(const core::Anchor& anchor) {
  if (anchor.kind == core::Anchor::Kind::kPodGroup) return KindOfGroup(anchor.api_version);
  return anchor.kind == core::Anchor::Kind::kPod ? Kind::kPod : Kind::kQueue;
}

}  // namespace berth::scheduler
