#pragma once

#include "core/ledger/ledger.h"

namespace berth::core {

// Fills in which nodes the siting allows and how it ranks them, unless that was done in this epoch. If
// `exclusive`, nodes with accelerators are closed to pods that ask for none.
Siting& Survey(Ledger& ledger, Siting& siting, bool exclusive);

}  // namespace berth::core
