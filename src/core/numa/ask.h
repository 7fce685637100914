#pragma once

#include <compare>
#include <string_view>
#include <vector>

#include "k8s/api/pod.h"
#include "model/workload/resources.h"

namespace berth::core {

// What a kubelet may pin to NUMA nodes for a pod: a Guaranteed pod's whole CPUs, memory and huge pages, and any pod's
// device-plugin resources. DRA devices play no part.
struct NumaAsk {
  struct Container {
    // It ends before the next one starts, so later ones may reuse what it had. A sidecar is not such a one.
    bool init = false;
    workload::Amounts amounts;

    auto operator<=>(const Container&) const = default;
  };

  // In the order of admission, without those that have nothing to pin.
  std::vector<Container> containers;

  [[nodiscard]] bool empty() const { return containers.empty(); }
  // The most of each resource that it holds at one time.
  [[nodiscard]] workload::Amounts Peak() const;

  auto operator<=>(const NumaAsk&) const = default;
};

NumaAsk NumaAskOf(const api::PodSpec& spec, workload::ResourceNames& names);

// Whether the kubelet's memory manager hands it out.
bool IsMemory(std::string_view resource);

}  // namespace berth::core
