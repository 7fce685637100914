#pragma once

#include <string>
#include <vector>

#include "agent/node/part.h"
#include "k8s/runtime/waiting.h"
#include "model/domains/domain.h"

// The host's nvidia-imex. A node runs at most one, for the domain that holds its channel.
namespace berth::agent::imex {

// Runs it with these peers, of which this node is one. Gives what it still waits for, or an empty text once it is
// ready. A restart breaks the memory that is shared, so only an old driver has one, when a peer joins.
live::Task<Result<std::string>> EnsureDaemon(const Context& context, std::vector<domains::Member> peers);

// Whether it has been started since it was last removed.
bool HasBegun(const Context& context);
live::Attempt RemoveDaemon(const Context& context);

}  // namespace berth::agent::imex
