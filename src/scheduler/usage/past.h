#pragma once

#include "core/usage/history.h"
#include "model/usage/advance.h"

// Usage as an engine recalls it. A day's use is dated at the middle of what is counted of that day.
namespace berth::usage {

core::Past PastOf(const Records& records);
// Adds what is new in a step that began at `from`.
void AddToPast(const Step& step, Instant from, core::Past& past);

}  // namespace berth::usage
