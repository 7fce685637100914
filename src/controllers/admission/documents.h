#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "controllers/admission/applicant.h"
#include "model/workload/pod_sets.h"

// What berth writes for an applicant, as JSON text. An error says what is wrong with the applicant's spec.
namespace berth::admission {

// Marks a PodGroup that this controller keeps.
inline constexpr std::string_view kKeptBy = "berth.dev/kept-by";
inline constexpr std::string_view kKeeper = "admission";

// What an applicant asks for.
struct Demand {
  int32_t min_member = 0;
  // The pods of its minimum. Empty while nothing is to be held for them.
  std::vector<workload::PodSetText> sets;
  // What a RayJob needs beside its cluster.
  std::optional<workload::PodSetText> submitter;
  // The rest of its PodGroup.
  std::string settings;
  // A digest of the pods as its templates describe them.
  uint64_t digest = 0;
};

// `schedulers` are the names that berth answers to.
Result<Demand> DemandOf(const Applicant& applicant, const std::vector<std::string>& schedulers);

// Whether a PodGroup was last written for a demand with that digest.
bool WasWrittenFor(const api::Meta& group, uint64_t digest);

// Creates its PodGroup, or is the merge patch for the one that is `present`. An empty `queue` is left as it is.
Result<std::string> GroupDocument(const Applicant& applicant, const Demand& demand, std::string_view queue,
                                  const std::optional<api::ResourceList>& present);

// The JSON patch that joins its pods to the group and unsuspends it, unless it has changed.
Result<std::string> ResumePatch(const Applicant& applicant, const std::vector<std::string>& schedulers);

}  // namespace berth::admission
