#include "agent/runtime/holdings.h"

#include <utility>
#include <vector>

#include "agent/node/state.h"

namespace berth::agent {

live::Task<Result<Holdings>> AskHoldings(kube::EventLoop& loop, const Host& host) {
  if (!host.Has(host.kubelet_root / "pod-resources/kubelet.sock")) co_return Holdings();
  Result<std::vector<Assignment>> assignments;
  live::Signal answered;
  const kube::Handle asking = AskAssignments(loop, host, [&](Result<std::vector<Assignment>> answer) {
    assignments = std::move(answer);
    answered.Fire();
  });
  co_await answered.Wait();
  if (!assignments) co_return std::unexpected(assignments.error());
  Holdings held;
  for (const Assignment& container : *assignments) {
    for (const std::string& claim : container.claims) held.claims.insert({.ns = container.ns, .name = claim});
    for (const auto& [driver, device] : container.claimed) {
      if (driver == kGpuDriver) held.claimed_gpus.insert(device);
    }
    held.plugin_devices.insert(held.plugin_devices.end(), container.devices.begin(), container.devices.end());
  }
  co_return held;
}

}  // namespace berth::agent
