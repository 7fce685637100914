#pragma once

#include <chrono>
#include <memory>

#include "agent/node/part.h"
#include "base/time.h"
#include "k8s/api/json.h"

namespace berth::agent {

struct MonitorSettings {
  Duration sample_every = std::chrono::seconds(5);
  // Zero for no reports.
  Duration report_every = std::chrono::seconds(30);
};

// Throws FieldError.
MonitorSettings ReadMonitorSettings(api::Json section);

// Samples the GPUs for /metrics, and reports their use by pod to the API server while any pod holds one.
std::unique_ptr<Part> MakeMonitor(const Context& context, const MonitorSettings& settings);

}  // namespace berth::agent
