#pragma once

#include <string>

#include "core/engine/actions/context.h"

// What explanations need to know of berth.dev/max-gpus-per-user.
namespace berth::core {

// What the limit of a queue that has one leaves the user now. It is negative if the limit has been lowered.
Quantity LeftToUser(Context& context, const Queue& queue, const std::string& user);

// Only its user's limit keeps it out of the line, until other jobs of that user end.
bool AwaitsOwnJobs(const EquivalenceClass& equals);

}  // namespace berth::core
