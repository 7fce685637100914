#pragma once

#include <span>
#include <string>

#include "model/devices/demand.h"
#include "model/devices/inventory.h"
#include "model/devices/view.h"

namespace berth::devices {

// Whether it is an accelerator of one node alone, given whole or in shares.
inline bool IsPackable(const Device& device) {
  return device.model->accelerator && device.reached_by == 1 && device.model->consumes.empty();
}

// See Inventory::PortionOf.
Portion PortionIn(const View& view, std::span<const DemandPtr> demands, Withheld withheld);

// See Inventory::Products.
std::string ProductsIn(const View& view);

}  // namespace berth::devices
