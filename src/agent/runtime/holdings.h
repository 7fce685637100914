#pragma once

#include <set>
#include <string>
#include <vector>

#include "agent/node/host.h"
#include "agent/node/pod_resources.h"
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
};

// Where no kubelet has ever run, nothing is held.
live::Task<Result<Holdings>> AskHoldings(kube::EventLoop& loop, const Host& host);

}  // namespace berth::agent
