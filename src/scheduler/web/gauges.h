#pragma once

#include <string>

#include "scheduler/web/snapshot.h"

namespace berth::web {

// The scheduler's gauges, in Prometheus' text format. No series is named after a pod, a gang, a node or a namespace,
// nor after a queue or a resource that only waiting work mentions.
std::string GaugeText(const Snapshot& snapshot);

}  // namespace berth::web
