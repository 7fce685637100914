#pragma once

#include <string>

#include "base/result.h"
#include "k8s/client/client.h"
#include "tools/doctor/finding.h"

namespace berth::doctor {

// Checks whether a cluster is ready for berth, and stores nothing in it. Permissions are checked for
// `service_account`, as NAMESPACE/NAME, or for the client's own identity if that is empty. Fails only if the API server
// cannot be reached or does not accept the client.
Result<Findings> Examine(kube::Client& client, const std::string& service_account);

}  // namespace berth::doctor
