#pragma once

#include <nlohmann/json_fwd.hpp>
#include <vector>

#include "agent/node/state.h"
#include "k8s/api/json.h"

// A GPU's history, as the node's memory and the Node's list of GPUs both hold it.
namespace berth::agent {

nlohmann::json EncodeRepairs(const std::vector<Repair>& repairs);
// Throws FieldError.
std::vector<Repair> DecodeRepairs(api::Json list);

}  // namespace berth::agent
