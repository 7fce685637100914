#pragma once

#include "k8s/api/manifest.h"

namespace berth::workload {

// Adds a warning for each new object that names a Queue or PriorityClass which is missing, and runs without it.
// Manifests with no Node are taken to be for a cluster that may have those, and get none.
void WarnOfLooseEnds(api::Manifests& manifests);

}  // namespace berth::workload
