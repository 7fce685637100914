#pragma once

#include "tools/simulate/trace.h"

// Changes to a trace that ask "what if".
namespace berth::simulate {

// Divides every arrival time by `factor`, which is at least 0.001. Durations stay.
void SpeedUp(Trace& trace, double factor);

// Confines each queue to what it deserves, and to its own nodes if it has some, and serves it first in, first out.
void Partition(Trace& trace);

}  // namespace berth::simulate
