#pragma once

#include "core/ledger/ledger.h"

namespace berth::core {

// Fills in which nodes the feasible nodes allows and how it ranks them, unless that was done in this epoch. If
// `exclusive`, nodes with accelerators are closed to pods that ask for none.
FeasibleNodes& Survey(Ledger& ledger, FeasibleNodes& feasible, bool exclusive);

}  // namespace berth::core
