#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/string_map.h"
#include "k8s/api/json.h"
#include "model/jobs/record.h"

namespace berth::jobs {

enum class Phase : uint8_t {
  kNone,
  kPending,
  kRunning,
  kRestarting,
  kAborting,
  kAborted,
  kCompleting,
  kCompleted,
  kTerminating,
  kTerminated,
  kFailed,
};

std::string_view NameOf(Phase phase);
// It will never run again.
bool IsFinal(Phase phase);
// It has pods, or wants them.
bool IsActive(Phase phase);

struct Counts {
  int32_t pending = 0;
  int32_t running = 0;
  int32_t succeeded = 0;
  int32_t failed = 0;
  int32_t terminating = 0;
  int32_t unknown = 0;

  bool operator==(const Counts&) const = default;
};

struct Transition {
  Phase phase = Phase::kNone;
  Instant at;

  bool operator==(const Transition&) const = default;
};

// A Job's status, in Volcano's fields.
struct Status {
  Phase phase = Phase::kNone;
  std::string reason;
  std::string message;
  Instant changed;
  int32_t min_available = 0;
  // Raised whenever all the pods are given up. Those of an earlier version cause no events.
  int32_t version = 0;
  int32_t retry_count = 0;
  Counts counts;
  // By task and pod phase.
  StringMap<StringMap<int32_t>> task_counts;
  std::string running_duration;
  std::vector<Transition> conditions;
  // controlledResources, less the record.
  StringMap<std::string> resources;
  // Nothing while only Volcano has run the Job.
  std::optional<Record> record;

  bool operator==(const Status&) const = default;
};

// From a Job's `status` field. Throws FieldError.
Status ReadStatus(api::Json json);

// The `status` of a merge patch that turns `from` into `to`.
std::string StatusPatch(const Status& from, const Status& to);

}  // namespace berth::jobs
