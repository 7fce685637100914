#pragma once

#include <functional>
#include <string>

#include "k8s/client/client.h"
#include "scheduler/inquiry/inquiry.h"

// Gets a question answered by the scheduler, or by an engine in this process.
namespace berth::inspect {

// Through an Inquiry in the question's namespace. It waits a few seconds for the reply.
Result<inquiry::Reply> AskScheduler(kube::Client& client, const inquiry::Question& question);
// The same for a caller who has another way, and so waits less.
Result<inquiry::Reply> AskSchedulerBriefly(kube::Client& client, const inquiry::Question& question);

// Asks the scheduler. If that fails, or the question is about every namespace, it reads the cluster itself.
Result<inquiry::Reply> Consult(kube::Client& client, const inquiry::Question& question);

// Whether a failure to read is for want of rights.
inline bool IsForbidden(const Error& error) { return error.message.contains("403 Forbidden"); }

}  // namespace berth::inspect
