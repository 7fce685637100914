#pragma once

#include <functional>
#include <string>

#include "k8s/client/client.h"
#include "tools/why/answer.h"

namespace berth::inspect {

// Asks a cluster. Someone who may read only the target's namespace gets the scheduler's own diagnosis,
// without other tenants' names and without remedies.
Result<Answer> AnswerFromCluster(kube::Client& client, const Target& target, const std::string& config_file,
                                 const std::function<void(const std::string&)>& warn);

}  // namespace berth::inspect
