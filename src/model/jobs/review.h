#pragma once

#include "k8s/api/json.h"
#include "model/jobs/complaints.h"
#include "model/jobs/job.h"

namespace berth::jobs {

// Throws FieldError unless the lists that are added to, in making a pod from this spec, are lists of objects. The
// Job's schema lets anything pass in a template.
void RequireEditable(api::Json pod_spec);

// Looks for what would make an API server refuse the objects of `job`, which was read from `json`, and for plugins
// that lack their tasks. It finds the common mistakes at once; a dry run finds the rest.
// Throws FieldError if its pods would be too large to make.
void Review(api::Json json, const Job& job, Complaints& complaints);

}  // namespace berth::jobs
