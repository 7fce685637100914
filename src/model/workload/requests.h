#pragma once

#include "k8s/api/pod.h"
#include "k8s/api/scheduling.h"

namespace berth::workload {

// What a pod takes of a node, as the kubelet counts it, with 1 under "pods". It has no zeros.
api::ResourceList EffectiveRequests(const api::PodSpec& spec);

// A group's minResources in the names that pods use. It has no zeros.
api::ResourceList MinimumResources(const api::PodGroupSpec& spec);

}  // namespace berth::workload
