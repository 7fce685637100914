#pragma once

#include <string>
#include <vector>

#include "agent/usage/readings.h"

namespace berth::agent {

// In Prometheus' text format: DCGM exporter's series, once for each container that holds the device, and berth's own.
std::string MetricsText(const std::vector<DeviceReading>& devices, const std::string& node,
                        const nvml::Versions& versions);

}  // namespace berth::agent
