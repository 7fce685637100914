#pragma once

#include "core/ledger/ledger.h"

namespace berth::core {

// Fills in which nodes the feasible nodes allows and how it ranks them, unless that was done in this epoch. If
// `exclusive`, nodes with accelerators are closed to pods that ask for none.
FeasibleNodes& Survey(Ledger& ledger, FeasibleNodes& feasible, bool exclusive);

// Opens again the nodes whose refusal of the profile may no longer hold. `check` is that of a pod with the profile.
void Reopen(Ledger& ledger, NeighbourProfile& profile, const Neighbours::Check& check);

// False if the node surely cannot take a pod of that shape now. With `by_stock`, its claims are yet to be allocated.
bool MayFit(Ledger& ledger, const Shape& shape, const Node& node, bool by_stock);

}  // namespace berth::core
