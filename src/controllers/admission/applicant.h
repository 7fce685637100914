#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "k8s/api/json.h"
#include "k8s/api/meta.h"

namespace berth::admission {

// On an applicant that berth has unsuspended. Its value is the object's uid, so that a copy is not taken for it.
inline constexpr std::string_view kAdmitted = "berth.dev/admitted";

enum class Kind : uint8_t { kJob, kRayJob, kRayCluster };

// A Job, RayJob or RayCluster that asks to be admitted, or that was.
struct Applicant {
  Kind kind = Kind::kJob;
  api::Meta meta;
  std::string queue;
  // As JSON text.
  std::string spec;
  bool suspended = false;
  // It has been suspended since it was created, as far as is known.
  bool never_resumed = false;
  bool admitted = false;
  // Some of its work is over, so it may never again have as many pods as it started with.
  bool winding_down = false;
  bool finished = false;
};

api::Type TypeOf(Kind kind);

// What Volcano or KubeRay would call its PodGroup, so that they make no second one.
std::string GroupNameOf(Kind kind, const api::Ref& object);

// Nothing for an object that is not berth's to admit. Throws FieldError.
std::optional<Applicant> ReadApplicant(Kind kind, api::Json object);

}  // namespace berth::admission
