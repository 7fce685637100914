#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/string_map.h"
#include "controllers/profiles/rollout.h"
#include "model/tuning/catalogue.h"

namespace berth::profiles {

// What a profile's nodes add up to.
struct Summary {
  struct Entry {
    std::string node;
    std::string state;
    std::string message;
  };

  std::vector<Entry> nodes;
  std::vector<std::string> warnings;
  // The runtime handler that works on all its nodes.
  std::string handler;
  // "Available", "Progressing" or "Degraded", with its reason and message.
  api::Condition verdict;
};

Summary Summarise(const tuning::StoredProfile& stored, const tuning::Catalogue& catalogue, const StringMap<Node>& nodes,
                  const Rollout& rollout);

// A merge patch that gives the profile that status, or nothing if it has it.
std::optional<std::string> StatusPatch(const tuning::StoredProfile& stored, const Summary& summary, Instant now);

// The same for a Tuned object, whether or not it is in the catalogue.
std::optional<std::string> TunedStatusPatch(const tuning::TunedObject& tuned, const tuning::Catalogue& catalogue,
                                            const StringMap<Node>& nodes, const Rollout& rollout, Instant now);

}  // namespace berth::profiles
