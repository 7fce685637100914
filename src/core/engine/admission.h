#pragma once

#include <optional>

#include "core/engine/context.h"

// The life of an admission, between the gang's turn and the start of its pods.
namespace berth::core {

// Hands the room that stand-ins hold to the gang's pods once those have come, and ends an admission that has not led to
// a start in time.
void TendAdmission(Context& context, Entrant& gang);

// Why a gang that has too few pods to start may not wait in line to be admitted.
std::optional<Refusal> AdmissionBar(Context& context, Entrant& gang);

// The verdict on a cohort of outlined gangs, if it shows without stand-ins. Unless the gang `might_evict`, that
// includes a lack of quota or of a resource that it is known to need.
std::optional<Cohort::Sleep> RefusalByAmounts(Context& context, const Cohort& cohort, bool might_evict);

// Whether the refusal is for the capability of the queue itself, which no other queue's pods have any part in.
bool IsOverOwnCeiling(const Entrant& gang, const Refusal& refusal);

// Keeps small gangs from using up, for ever, the quota that the first in their queue's line waits for.
std::optional<Refusal> BehindAStarvedGang(Context& context, const Entrant& gang);

}  // namespace berth::core
