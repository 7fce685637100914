#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "agent/node/host.h"
#include "agent/node/pod_resources.h"
#include "agent/node/state.h"
#include "base/result.h"
#include "k8s/api/meta.h"
#include "k8s/client/event_loop.h"
#include "k8s/runtime/task.h"

namespace berth::agent {

// What the kubelet's pods hold.
struct Holdings {
  // Without their UIDs, which the kubelet does not give.
  std::set<api::Ref> claims;
  // The names of the devices that those claims have of the GPU driver.
  std::set<std::string> claimed_gpus;
  std::vector<PluginDevice> plugin_devices;

  // Whether a pod has any of that GPU.
  [[nodiscard]] bool Have(const NodeGpu& gpu) const;
};

// For the ID of a device plugin's device. A replica has "::N" after its UUID. GKE's plugin names a GPU "nvidia3", and
// its parts "nvidia3/gi1".
bool IsPartOf(const NodeGpu& gpu, std::span<const nvml::MigInstance> instances, std::string_view id);

// Where no kubelet has ever run, nothing is held.
live::Task<Result<Holdings>> AskHoldings(kube::EventLoop& loop, const Host& host);

}  // namespace berth::agent
