#pragma once

#include <string>

#include "tools/jobs/job.h"

// What an owner can do to a job. Each returns what it has done, to follow the job's title. Each can be repeated after a
// failure halfway.
namespace berth::workloads {

// No more of its pods start. With `stop`, those that run are stopped too, at no cost in retries.
Result<std::string> Hold(kube::Client& client, const Job& job, bool stop);
// Ends a hold, and resumes a job that is suspended or aborted.
Result<std::string> Release(kube::Client& client, const Job& job);
// Deletes it, with its pods.
Result<std::string> Cancel(kube::Client& client, const Job& job);
// Only for a job with no running pod. It keeps its age.
Result<std::string> MoveToQueue(kube::Client& client, const Job& job, const std::string& queue);
Result<std::string> SetPriorityClass(kube::Client& client, const Job& job, const std::string& name);

// Fails only if the class is known not to exist.
Result<> CheckPriorityClass(kube::Client& client, const std::string& ns, const std::string& name);

}  // namespace berth::workloads
