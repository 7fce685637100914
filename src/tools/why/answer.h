#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/engine/overview.h"
#include "tools/why/clauses.h"
#include "tools/why/snapshot.h"
#include "tools/why/target.h"

// The answer to "why is my job pending?".
namespace berth::inspect {

struct PastEviction {
  std::string pod;
  Instant at;
  std::string message;
};

struct Answer {
  // "pod ml/train-0".
  std::string subject;
  // Waiting, Starting, Running, Finished, Terminating or Gone.
  std::string state;
  // Reads on from the subject: "has waited for 5m".
  std::string summary;
  std::string reason;
  std::string message;
  std::optional<core::Diagnosis> diagnosis;
  std::optional<ClauseCount> clause;
  // Its queue, or one above it, has used its GPU-hours for the month.
  bool only_borrows = false;
  // Those of its pods' nodes on which jobs keep failing.
  std::vector<std::string> avoided_nodes;
  std::vector<std::string> remedies;
  // The annotations that cannot be read, each with the cause.
  std::vector<std::string> unreadable;
  // The latest first.
  std::vector<PastEviction> evictions;
  // What the answer could not take into account.
  std::string caveat;
};

// From what the scheduler has written on the target's own objects. Nothing if there are none.
std::optional<Answer> AnswerFromStatus(const std::vector<api::Object>& objects, const Target& target, Instant now);

// The same, and for a target that waits, what the engine says of it in that cluster.
std::optional<Answer> AnswerFromEngine(const Snapshot& snapshot, const Target& target);

// Such as "3h5m" or "40s".
std::string Age(Duration span);

}  // namespace berth::inspect
