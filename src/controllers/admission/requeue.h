#pragma once

#include <optional>
#include <string>

#include "k8s/api/meta.h"
#include "k8s/runtime/events.h"
#include "k8s/runtime/waiting.h"

// A RayJob fails when its head is lost, but not when it is suspended. Ray itself replaces a worker.
namespace berth::admission {

struct RayHead {
  std::string ns;
  // The RayJob that it may be part of, by the name of its PodGroup.
  std::string job;
  // Its owner.
  std::string cluster;
};

std::optional<RayHead> AsRayHead(const api::Meta& pod);

// Suspends the admitted RayJob that runs on that head, if there is one, so that it is admitted again.
live::Attempt Requeue(live::WriteQueue* writes, live::Events* events, RayHead head, std::string cause);

}  // namespace berth::admission
