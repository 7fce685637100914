#pragma once

#include <span>

#include "model/devices/catalogue.h"
#include "model/devices/demand.h"
#include "model/devices/inventory.h"

// Devices as numbers of GPUs. A share or a partition counts as the greatest fraction that it takes of any one thing,
// since that is what it denies to others.
namespace berth::devices {

// Both are zero for a device that is no accelerator, and for admin access.
Quantity GpusFor(const Ask& ask, const Device& device);
// `device` is null if it is gone.
Quantity GpusIn(const api::DeviceResult& result, const Device* device);

// See Inventory.
api::ResourceList GpuTotalsOf(const Catalogue& catalogue, std::span<const NodeId> nodes, std::span<const GpuKey> keys);
api::ResourceList LeastGpusIn(const View& view, const Demand& demand, Withheld withheld, std::span<const GpuKey> keys);

}  // namespace berth::devices
