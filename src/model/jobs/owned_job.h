#pragma once

#include <string>

#include "base/string_map.h"
#include "k8s/api/meta.h"
#include "model/jobs/status.h"

namespace berth::jobs {

// What a CronJob or a JobFlow needs to know of a Job that it controls.
struct OwnedJob {
  api::Ref ref;
  Instant created;
  bool deleted = false;
  Status status;
};

// By name.
using OwnedJobs = StringMap<OwnedJob>;

// A Job that is yet to be created.
struct NewJob {
  std::string name;
  std::string manifest;
};

}  // namespace berth::jobs
