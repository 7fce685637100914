#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "controllers/admission/applicant.h"

namespace berth::admission {

// Marks a PodGroup that this controller keeps.
inline constexpr std::string_view kKeptBy = "berth.dev/kept-by";
inline constexpr std::string_view kKeeper = "admission";

// What berth writes for an applicant, as JSON text.
struct Documents {
  // Its PodGroup, and the merge patch that makes an existing one the same.
  std::string group;
  std::string group_patch;
  // The group's description of its pods. Empty once nothing is to be held for them.
  std::string pod_sets;
  // The JSON patch that joins its pods to the group and unsuspends it, unless it has changed.
  std::string resume;
};

// `present` is the minResources of its group, if it has one, and `schedulers` are the names that berth answers to. The
// error says what is wrong with the applicant's spec.
Result<Documents> DocumentsFor(const Applicant& applicant, const api::ResourceList& present,
                               const std::vector<std::string>& schedulers);

}  // namespace berth::admission
