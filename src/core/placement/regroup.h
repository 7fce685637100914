#pragma once

#include "core/ledger/ledger.h"
#include "core/placement/terms.h"

namespace berth::core {

// Assumes a pod beside members of its gang that are being placed with it, by solving their claims and its own together:
// an earlier member may have taken the only device that suits this one, or an alternative that leaves it nothing.
// Changes nothing if that fails on every node that is tried.
bool AssumeByRegrouping(Ledger& ledger, Pod& pod, const Terms& terms, const Refusal& refusal);

}  // namespace berth::core
