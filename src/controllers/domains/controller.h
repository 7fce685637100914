#pragma once

#include <memory>

#include "k8s/runtime/controller.h"

namespace berth::domains {

// Makes each ComputeDomain's ResourceClaimTemplate, and lists in its status the nodes on which a claim from that is
// allocated. A node is ready once its agent says so in the claim's status.
std::unique_ptr<live::Controller> MakeController(const live::Services& services);

}  // namespace berth::domains
