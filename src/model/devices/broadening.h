#pragma once

#include <optional>
#include <span>

#include "model/devices/catalogue.h"
#include "model/devices/demand.h"
#include "model/devices/inventory.h"

namespace berth::devices {

// The spec for Inventory::Broaden, or nothing if no selector is to be left out.
std::optional<api::ClaimSpec> BroaderSpec(const Demand& demand, const Catalogue& catalogue,
                                          std::span<const NodeId> sample, Withheld withheld);

}  // namespace berth::devices
