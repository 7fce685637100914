#include "agent/node/pod_resources.h"

#include <utility>

#include "agent/rpc/rpc.h"
#include "pod_resources.pb.h"

namespace berth::agent {
namespace {

namespace lister = wire::podresources;

constexpr Duration kListerTimeout = std::chrono::seconds(10);

std::vector<int> NumaNodesOf(const lister::Topology& topology) {
  std::vector<int> nodes;
  for (const auto& node : topology.nodes()) nodes.push_back(static_cast<int>(node.id()));
  return nodes;
}

template <typename Message>
Assignables AssignablesOf(const Message& message) {
  Assignables found{.cpus = std::vector<int>(message.cpu_ids().begin(), message.cpu_ids().end())};
  for (const lister::Memory& block : message.memory()) {
    found.memory.push_back({block.memory_type(), static_cast<int64_t>(block.size()), NumaNodesOf(block.topology())});
  }
  for (const lister::Devices& devices : message.devices()) {
    for (const std::string& id : devices.device_ids()) {
      found.devices.push_back({devices.resource_name(), id, NumaNodesOf(devices.topology())});
    }
  }
  return found;
}

std::vector<Assignment> AssignmentsOf(const lister::ListResponse& list) {
  std::vector<Assignment> found;
  for (const lister::Pod& pod : list.pods()) {
    for (const lister::Container& container : pod.containers()) {
      found.push_back({AssignablesOf(container), pod.ns(), pod.name(), container.name()});
      for (const lister::Claim& claim : container.claims()) {
        found.back().claims.push_back(claim.name());
        for (const auto& each : claim.devices())
          found.back().claimed.emplace_back(each.driver_name(), each.device_name());
      }
    }
  }
  return found;
}

template <typename Message, typename T>
kube::Handle AskLister(kube::EventLoop& loop, const Host& host, const std::string& method, T (*read)(const Message&),
                       std::function<void(Result<T>)> done) {
  return rpc::Ask(loop, host.At(host.kubelet_root / "pod-resources/kubelet.sock"), "/v1.PodResourcesLister/" + method,
                  "", kListerTimeout, [read, done = std::move(done)](const Result<std::string>& bytes) {
                    if (!bytes) return done(Fail("asking the kubelet for its resources: " + bytes.error().message));
                    Message message;
                    if (!message.ParseFromString(*bytes)) return done(Fail("the kubelet's resources cannot be read"));
                    done(read(message));
                  });
}

}  // namespace

kube::Handle AskAllocatable(kube::EventLoop& loop, const Host& host, std::function<void(Result<Assignables>)> done) {
  return AskLister(loop, host, "GetAllocatableResources", AssignablesOf<lister::AllocatableResponse>, std::move(done));
}

kube::Handle AskAssignments(kube::EventLoop& loop, const Host& host,
                            std::function<void(Result<std::vector<Assignment>>)> done) {
  return AskLister(loop, host, "List", AssignmentsOf, std::move(done));
}

}  // namespace berth::agent
