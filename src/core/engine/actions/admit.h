#pragma once

#include <optional>

#include "core/engine/actions/context.h"

// The life of an admission, between the gang's turn and the start of its pods.
namespace berth::core {

// Hands the room that placeholders hold to the gang's pods once those have come, and ends an admission that has not led
// to a start in time.
void TendAdmission(Context& context, GangInfo& gang);

// Why a gang that has too few pods to start may not wait in line to be admitted.
std::optional<Refusal> AdmissionBar(Context& context, GangInfo& gang);

// The verdict on an equivalence class of gangs with pod sets, if it shows without placeholders. Unless the gang
// `might_evict`, that includes a lack of quota or of a resource that it is known to need.
std::optional<EquivalenceClass::Sleep> RefusalByAmounts(Context& context, const EquivalenceClass& equals,
                                                        bool might_evict);

// Whether the refusal is for the capability of the queue itself, which no other queue's pods have any part in.
bool IsOverOwnCeiling(const GangInfo& gang, const Refusal& refusal);

}  // namespace berth::core
