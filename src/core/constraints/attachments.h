#pragma once

#include <span>
#include <string_view>

#include "core/constraints/storage_catalog.h"
#include "k8s/api/pod.h"

namespace berth::core {

// What a node can attach. `residents` are the pods on it that have volumes.

// Whether one of the pod's inline disks is mounted there in a way that excludes it.
bool DisksConflict(const api::Pod& pod, std::span<const api::Pod* const> residents);

// Whether the volumes that the pod brings would take the node past the limit of one of their CSI drivers.
bool ExceedsAttachLimit(const api::Pod& pod, std::string_view node, std::span<const api::Pod* const> residents,
                        const StorageCatalog& catalog);

}  // namespace berth::core
