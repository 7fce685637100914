#pragma once

#include <string>
#include <vector>

#include "core/engine/overview.h"
#include "tools/why/what_if.h"

namespace berth::inspect {

// Single changes, each of which lets the gang start, as tried on the engine: "fits with 6 GPUs instead of 8". At most
// three, the smallest cut in size first.
std::vector<std::string> FindRemedies(WhatIf& what_if, const core::Diagnosis& diagnosis);

}  // namespace berth::inspect
