#pragma once

#include <string>
#include <vector>

#include "model/jobs/record.h"
#include "model/jobs/replicas.h"

namespace berth::jobs {

// What the events of a Job are read from. They are states and not changes, so that none is lost to a restart of berth;
// an action ends the state that called for it, so that none is answered twice.
struct Evidence {
  const Job& job;
  const Record& record;
  const std::vector<TaskState>& tasks;
  // Part of the gang runs, and the rest cannot be placed.
  bool stranded = false;
  Instant now;
};

// The events that a policy answers, due or not, and those in the record whose cause has not passed. The earliest first.
std::vector<Trigger> TriggersOf(const Evidence& evidence);

// Such as "pod a-w-0 failed with exit code 3".
std::string Describe(const Job& job, const Trigger& trigger);

}  // namespace berth::jobs
