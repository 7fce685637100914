#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "k8s/api/dra.h"

namespace berth::agent::dra {

// What the API server keeps of a ResourceSlice. It silently drops the fields of features that are off.
struct Features {
  bool taints = false;
  bool consumable_capacity = false;
  bool counters = false;
  // From Kubernetes 1.35 on, counters have slices of their own. Before, they are in their devices' slice.
  bool counters_apart = false;

  bool operator==(const Features&) const = default;
};

// One driver's devices on this node.
struct Pool {
  // Each draws on at most one set of counters.
  std::vector<api::Device> devices;
  std::vector<api::CounterSet> counters;
  // The names of the devices with a fault.
  std::set<std::string> broken;
};

api::DeviceCapacity CapacityOf(Quantity value);

// At least one slice, each within the API's limits and without a generation. Where taints are off, the devices that
// have one are left out.
std::vector<api::ResourceSliceSpec> SplitIntoSlices(Pool pool, const Features& features, std::string_view driver,
                                                    const std::string& node);

// As JSON.
std::string EncodeSliceSpec(const api::ResourceSliceSpec& spec, std::string_view api_version);

}  // namespace berth::agent::dra
