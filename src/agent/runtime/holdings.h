#pragma once

#include <set>
#include <string>

#include "agent/node/host.h"
#include "api/meta.h"
#include "base/result.h"
#include "kube/event_loop.h"
#include "live/task.h"

namespace berth::agent {

// What the kubelet's pods hold.
struct Holdings {
  // Without their UIDs, which the kubelet does not give.
  std::set<api::Ref> claims;
  // The IDs of device plugins' devices.
  std::set<std::string> plugin_devices;
};

// Where no kubelet has ever run, nothing is held.
live::Task<Result<Holdings>> AskHoldings(kube::EventLoop& loop, const Host& host);

}  // namespace berth::agent
