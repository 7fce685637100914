#pragma once

#include <string>
#include <vector>

#include "core/ledger/ledger.h"

namespace berth::core {

// The premium models that the pod's node rules and its queue's node groups do not name, as devices::Withheld has them.
std::vector<std::string> PremiumNotAskedFor(const Ledger& ledger, const FeasibleNodes::Key& key);

// Why a pod may not have accelerators from this node's device plugin, as text that reads on from "3 nodes: ". Empty if
// it may.
std::string PremiumRefusal(const Node& node, devices::Withheld withheld);

}  // namespace berth::core
