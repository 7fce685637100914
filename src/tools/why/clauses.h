#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "k8s/api/object.h"

// A device selector, clause by clause.
namespace berth::inspect {

// The operands of its outermost &&, or all of it if that is not its outermost operator.
std::vector<std::string> ClausesOf(std::string_view expression);

struct ClauseCount {
  std::string request;
  std::string device_class;
  std::string clause;
  // Among the devices of the class, free or not.
  size_t matching = 0;
  size_t of = 0;
};

// The clause of these claims that leaves the fewest devices.
// Nothing if no clause rules out any device.
std::optional<ClauseCount> NarrowestClause(const std::vector<api::Object>& objects,
                                           const std::vector<api::ResourceClaim>& claims);

}  // namespace berth::inspect
