#pragma once

#include <cstdint>

#include "controllers/jobs/refusals.h"
#include "controllers/jobs/tracker.h"
#include "controllers/stored_pod/previewer.h"

// Finds what a Job's pods will ask for once an API server has stored them.
namespace berth::jobs {

// Description::source for the Job as it and the cluster are now.
uint64_t SourceOf(const stored_pod::Previewer& previewer, const Job& job);

// Brings `tracked->description` up to date. For a `bare` Job, a pod that could not be made is a refusal, unless only a
// ResourceQuota is in its way. Any other Job needs its PodGroup kept right whatever the API server says.
Making DescribeTasks(stored_pod::Previewer* previewer, Tracked* tracked, const Job* job, bool bare);

}  // namespace berth::jobs
