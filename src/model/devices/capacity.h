#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "k8s/api/dra.h"
#include "model/devices/device.h"

namespace berth::devices {

inline constexpr int64_t kWhole = 1000;

// What one share takes of the capacity called `key`, after its request policy has filled in and rounded up `requests`.
// Nothing if the policy admits no such amount.
std::optional<Quantity> ShareOf(const std::string& key, const api::DeviceCapacity& capacity,
                                const api::ResourceList& requests);

// Whether the device could meet `requests` if nothing of it were taken.
bool CouldHold(const Model& model, const api::ResourceList& requests);
// Whether a shareable device that could hold `requests` has room for them now.
bool HasRoom(const Device& device, const api::ResourceList& requests);

// What the shares of a device leave of one capacity. Negative if they overdraw it.
Quantity RoomIn(const Usage& usage, const std::string& key, const api::DeviceCapacity& capacity);

// `part` of `whole` in thousandths, rounded down, from 0 to kWhole.
int64_t Thousandths(Quantity part, Quantity whole);

}  // namespace berth::devices
