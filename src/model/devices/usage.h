#pragma once

#include <vector>

#include "k8s/api/dra.h"
#include "model/devices/inventory.h"
#include "model/devices/pool.h"
#include "model/devices/view.h"

// What the bookings of a pool leave of its devices.
namespace berth::devices {

NodeStock StockOf(const View& view);
std::vector<DeviceState> SurveyOf(const View& view);

// Whether the device of `result`, which is booked in `pool`, is held twice or is past a capacity or a counter.
bool IsOverbooked(Pool& pool, const api::DeviceResult& result);

// Whether the counters that the device draws on have room for it. A device that is already shared draws no more.
bool CountersAllow(const Offer& offer);

}  // namespace berth::devices
