#pragma once

#include <vector>

#include "k8s/client/transport.h"

// The requests that fill a new sandbox.
namespace berth::sandbox {

// berth's CRDs, as they were when it was built.
std::vector<kube::Request> CreateDefinitions();

// The DeviceClass gpu.example.com, and the nodes gpu-node-0, gpu-node-1 and so on, each with a ResourceSlice. Even
// nodes have H100s, and odd ones A100s.
std::vector<kube::Request> CreateHardware(int nodes, int gpus_per_node);

}  // namespace berth::sandbox
