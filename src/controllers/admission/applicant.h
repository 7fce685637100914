#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "k8s/api/json.h"
#include "k8s/api/meta.h"

namespace berth::admission {

// On an applicant that berth has unsuspended. Its value is the object's uid, so that a copy is not taken for it.
inline constexpr std::string_view kAdmitted = "berth.dev/admitted";
// The same, on an admitted RayJob that berth has suspended to be admitted again.
inline constexpr std::string_view kRequeued = "berth.dev/requeued";

enum class Kind : uint8_t { kJob, kRayJob, kRayCluster, kJobSet };

// A Job, JobSet, RayJob or RayCluster that is suspended, was admitted, or names a queue.
struct Applicant {
  // How far it is known to have been suspended since it was created.
  enum class History : uint8_t { kMayHaveRun, kEditedWhileSuspended, kUntouched };

  Kind kind = Kind::kJob;
  api::Meta meta;
  // The queue that it names itself.
  std::string queue;
  // The LocalQueue that its label for Kueue names.
  std::string local_queue;
  // The one that its first pod template names.
  std::string scheduler_name;
  // As JSON text. Empty unless berth may admit it.
  std::string spec;
  // Of a JobSet: how many pods of each replicated Job its minimum has.
  std::vector<int64_t> first_pods;
  // Why it is not berth's to admit, wherever it is queued. Empty if it may be.
  std::string obstacle;
  History history = History::kMayHaveRun;
  bool suspended = false;
  bool admitted = false;
  bool requeued = false;
  // Its operator has yet to remove its last cluster.
  bool stopping = false;
  // Some of its work is over, so it may never again have as many pods as it started with.
  bool winding_down = false;
  bool finished = false;

  [[nodiscard]] bool paused() const { return admitted && suspended && !requeued; }
  [[nodiscard]] bool waits() const { return suspended && !paused(); }
};

api::Type TypeOf(Kind kind);

// What Volcano or KubeRay would call its PodGroup, so that they make no second one.
std::string GroupNameOf(Kind kind, const api::Ref& object);

// Nothing for an object of which berth has nothing to say. Throws FieldError.
std::optional<Applicant> ReadApplicant(Kind kind, api::Json object);

}  // namespace berth::admission
