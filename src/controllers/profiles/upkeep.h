#pragma once

#include <optional>
#include <string>

#include "controllers/profiles/rollout.h"

// The turns that a node takes for its GPUs: a new driver, a reboot or a reset.
namespace berth::profiles {

// The first step of a turn for which the node must be emptied, if its GPUs need one.
std::optional<tuning::Turn> UpkeepTurn(const Node& node, Instant now);

// For a node that has been emptied: the step that its turn has come to, or nothing if the node is back. It has no
// regard to time.
std::optional<tuning::Turn::Step> UpkeepStep(const Node& node);

// What that node's turn waits for.
std::string AwaitedOf(const Node& node);

}  // namespace berth::profiles
