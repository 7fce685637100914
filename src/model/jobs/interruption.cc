#include "model/jobs/interruption.h"

#include <algorithm>
#include <array>
#include <string_view>

namespace berth::jobs {
namespace {

constexpr auto kRejections = std::to_array<std::string_view>(
    {"UnexpectedAdmissionError", "TopologyAffinityError", "SMTAlignmentError", "NodeAffinity", "NodeName", "NodePorts",
     "TaintToleration", "NodeShutdown", "InvalidNodeInfo", "VolumeAttachmentLimitExceeded"});

// Older kubelets and controllers give these without the condition DisruptionTarget.
constexpr auto kDisruptions = std::to_array<std::string_view>({"Terminated", "Shutdown", "NodeLost", "Preempting"});

bool HasUnhealthyDevice(api::Json container) {
  for (const api::Json& claim : container["allocatedResourcesStatus"].Items()) {
    for (const api::Json& device : claim["resources"].Items()) {
      if (device["health"].View() == "Unhealthy") return true;
    }
  }
  return false;
}

}  // namespace

Interruption InterruptionIn(api::Json status) {
  for (const api::Json& condition : status["conditions"].Items()) {
    if (condition["type"].View() == "DisruptionTarget" && condition["status"].View() == "True")
      return Interruption::kDisrupted;
  }
  if (std::ranges::any_of(status["containerStatuses"].Items(), HasUnhealthyDevice)) return Interruption::kDisrupted;
  if (status["phase"].View() != "Failed") return Interruption::kNone;
  const std::string_view reason = status["reason"].View();
  const std::string_view message = status["message"].View();
  if (reason.starts_with("OutOf") || std::ranges::count(kRejections, reason) > 0 ||
      message.starts_with("Pod was rejected"))
    return Interruption::kRejected;
  // A kubelet also evicts a pod that passes its own storage limit, and that is a failure.
  const bool for_the_node = reason == "Evicted" && message.contains("The node ");
  return for_the_node || std::ranges::count(kDisruptions, reason) > 0 ? Interruption::kDisrupted : Interruption::kNone;
}

}  // namespace berth::jobs
