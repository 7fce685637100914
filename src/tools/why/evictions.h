#pragma once

#include <vector>

#include "k8s/client/client.h"
#include "tools/why/answer.h"

namespace berth::inspect {

// The evictions of the target's pods that events tell of, the latest first. `objects` are those of its namespace.
std::vector<PastEviction> ReadEvictions(kube::Client& client, const std::vector<api::Object>& objects,
                                        const Target& target, const Party& party);

}  // namespace berth::inspect
