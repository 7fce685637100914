#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "k8s/api/scheduling.h"
#include "model/jobs/job.h"
#include "model/jobs/pod_state.h"
#include "model/jobs/status.h"

// The state machine of a Job. It has no I/O or clock, and no memory beyond the Job's status.
namespace berth::jobs {

struct Command {
  std::string uid;
  std::string name;
  // As written, so it may be none that a Job has.
  std::string action;
  std::string message;
};

// The API server would not create one of the Job's objects.
struct Refusal {
  std::string message;
  // Trying again is of no use.
  bool invalid = false;
  bool over_quota = false;
  // The task and index of the pod that was refused, if it was one.
  std::string task;
  int32_t index = 0;
  // Since when refusals have kept the Job's minimum from being complete, if they do.
  std::optional<Instant> short_since;
};

// The plugins' objects and the claims have been made for a generation of the spec, or withdrawn if that is zero.
struct Provision {
  int32_t version = 0;
  int64_t generation = 0;
};

// What is known of a Job, beside the Job itself.
struct Observed {
  PodStates pods;
  std::optional<api::PodGroup> group;
  // The oldest that is addressed to it.
  std::optional<Command> command;
  std::optional<Refusal> refusal;
  std::optional<Provision> provision;
};

struct Verdict {
  Status status;
  // The status holds a decision, or a fact that could be lost. Nothing may be done for the Job until it is stored.
  bool decisive = false;
  // When to judge again, if nothing changes before.
  std::optional<Instant> wake;
  // Why the command cannot be obeyed.
  std::string objection;
  // The status gives up the pods of a minimum that cannot be completed.
  bool withdraws = false;
};

// The status that `job` should have now. Once it is stored, call Settle on the pods.
Verdict Judge(const Job& job, const Status& stored, const Observed& observed, Instant now);

// Whether its queue lets the group have pods.
bool IsAdmitted(const api::PodGroup& group);

}  // namespace berth::jobs
