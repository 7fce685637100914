#pragma once

#include <vector>

#include "k8s/client/transport.h"
#include "tools/sandbox/settings.h"

// The requests that fill a new sandbox.
namespace berth::sandbox {

// The minor version of Kubernetes that has resource.k8s.io/v1, and lets a DeviceClass serve nvidia.com/gpu.
inline constexpr int kDraStableSince = 34;

// berth's CRDs, as they were when it was built.
std::vector<kube::Request> CreateDefinitions();

// The DeviceClass gpu.example.com, the nodes gpu-node-0, gpu-node-1 and so on, each with a ResourceSlice, and a
// HyperNode for each rack. On an older Kubernetes, each node offers nvidia.com/gpu as a device plugin would.
std::vector<kube::Request> CreateHardware(const Settings& settings, int minor);

// The tenants' namespaces, and what the chart adds to the roles `view` and `edit`.
std::vector<kube::Request> CreateNamespacesAndRoles(const std::vector<Tenant>& tenants);
// For when those exist.
std::vector<kube::Request> CreateRoleBindings(const std::vector<Tenant>& tenants);

}  // namespace berth::sandbox
