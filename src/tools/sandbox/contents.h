#pragma once

#include <vector>

#include "k8s/client/transport.h"

// The requests that fill a new sandbox.
namespace berth::sandbox {

// The minor version of Kubernetes that has resource.k8s.io/v1, and lets a DeviceClass serve nvidia.com/gpu.
inline constexpr int kDraStableSince = 34;

// berth's CRDs, as they were when it was built.
std::vector<kube::Request> CreateDefinitions();

// The DeviceClass gpu.example.com, and the nodes gpu-node-0, gpu-node-1 and so on, each with a ResourceSlice. Even
// nodes have H100s, and odd ones A100s. On an older Kubernetes, each node offers nvidia.com/gpu as a device plugin
// would.
std::vector<kube::Request> CreateHardware(int nodes, int gpus_per_node, int minor);

}  // namespace berth::sandbox
