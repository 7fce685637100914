#pragma once

#include <hwloc.h>

#include "model/machine/machine.h"

// For this folder alone.
namespace berth::machine {

// `topology` is loaded, with its PCI devices.
Machine Describe(hwloc_topology_t topology);

}  // namespace berth::machine
