#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "agent/node/host.h"
#include "base/result.h"
#include "k8s/client/event_loop.h"

// What the kubelet has to hand out, and what it has handed out.
namespace berth::agent {

struct PluginDevice {
  std::string resource;
  std::string id;
  std::vector<int> numa_nodes;
};

struct MemoryBlock {
  // "memory" or "hugepages-2Mi"
  std::string resource;
  int64_t bytes = 0;
  std::vector<int> numa_nodes;
};

// Only what the kubelet assigns by name: exclusive CPUs, pinned memory and the devices of device plugins.
struct Assignables {
  std::vector<int> cpus;
  std::vector<MemoryBlock> memory;
  std::vector<PluginDevice> devices;
};

struct Assignment : Assignables {
  std::string ns;
  std::string pod;
  std::string container;
  // The names of its prepared ResourceClaims.
  std::vector<std::string> claims;
  // Their devices, each as its driver and its name.
  std::vector<std::pair<std::string, std::string>> claimed;
};

// Each asks the kubelet once. The callback runs from the loop, never within the call.
kube::Handle AskAllocatable(kube::EventLoop& loop, const Host& host, std::function<void(Result<Assignables>)> done);
kube::Handle AskAssignments(kube::EventLoop& loop, const Host& host,
                            std::function<void(Result<std::vector<Assignment>>)> done);

}  // namespace berth::agent
