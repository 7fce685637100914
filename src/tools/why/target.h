#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "k8s/api/object.h"
#include "model/workload/membership.h"

namespace berth::inspect {

// What a person asks about.
struct Target {
  // "pod", "job" for any kind of workload or group, or empty for whichever there is.
  std::string kind;
  std::string ns;
  std::string name;

  [[nodiscard]] std::string Describe() const;
};

// From "pod/NAME", "job/NAME" or "NAME". kubectl's other spellings and other workloads' kinds are taken too.
Result<Target> ParseTarget(std::string_view text, std::string_view ns);

// The objects that a target stands for. They point into those that were searched.
struct Party {
  // The pods asked about.
  std::vector<const api::Pod*> pods;
  // The waiting one that the answer is about, if any waits.
  const api::Pod* focus = nullptr;
  // Its gang, or else the group that has no pods yet.
  std::optional<workload::GangKey> gang;
  // Its PodGroup, if it has one, and its pods that wait.
  const api::Object* group = nullptr;
  std::vector<const api::Pod*> waiting;
  // Those of `pods` and of that gang that are about to start. They are not among `waiting`.
  std::set<api::Ref> starting;
  bool is_pod = false;

  [[nodiscard]] bool empty() const { return pods.empty() && group == nullptr; }
};

// What the scheduler's next step does for waiting pods.
struct Prospects {
  std::set<api::Ref> starting;
  // Whether pods are being evicted for that gang.
  std::function<bool(const workload::GangKey&)> makes_room;
};

// The focus is the first of the pods with the worst prospects.
Party FindParty(const std::vector<api::Object>& objects, const Target& target, const Prospects& prospects = {});

bool AwaitsNode(const api::Pod& pod);

}  // namespace berth::inspect
