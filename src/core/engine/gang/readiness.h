#pragma once

#include <optional>

#include "core/engine/gang/gang_info.h"
#include "core/ledger/ledger.h"
#include "core/topology/network.h"

// Whether a gang belongs in line, and with what call on room.
namespace berth::core {

// What its queue, or the lack of its PodGroup, has against the gang whatever it asks for.
std::optional<Refusal> Objection(const GangInfo& gang, const Network& network);

// Why its waiting pods cannot make up its minimum. Nothing if they can, or it is met.
std::optional<Refusal> Incompleteness(const GangInfo& gang);

Rank::Call CallOf(const GangInfo& gang);

// The pods that the gang would start next: what its minimum lacks, or else its first elastic unit.
Unit NextPods(const GangInfo& gang);

}  // namespace berth::core
