#pragma once

#include <optional>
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
  // The gang of the first of them that waits, or else the group that has no pods yet.
  std::optional<workload::GangKey> gang;
  // Its PodGroup, if it has one, and its pods that wait.
  const api::Object* group = nullptr;
  std::vector<const api::Pod*> waiting;
  bool is_pod = false;

  [[nodiscard]] bool empty() const { return pods.empty() && group == nullptr; }
};

Party FindParty(const std::vector<api::Object>& objects, const Target& target);

bool AwaitsNode(const api::Pod& pod);

}  // namespace berth::inspect
