#include "tools/simulate/meter.h"

#include <fmt/core.h>

#include <algorithm>

#include "model/workload/resources.h"

namespace berth::simulate {
namespace {

double InUnits(Quantity value) { return static_cast<double>(value.nanos()) / Quantity::kNanosPerUnit; }

bool IsAcceleratorName(const std::string& name) {
  workload::ResourceNames names;
  return names.IsAccelerator(names.Intern(name));
}

// Drivers and device classes are named as in "gpu.nvidia.com".
bool IsAcceleratorDriver(const std::string& name) { return IsAcceleratorName("driver/" + name); }

// The greatest fraction that `part` takes of any one resource.
double GreatestFraction(const api::ResourceList& part, const api::ResourceList& whole) {
  double fraction = 0;
  for (const auto& [name, value] : part) {
    const Quantity* all = Find(whole, name);
    if (all != nullptr && all->positive()) fraction = std::max(fraction, InUnits(value) / InUnits(*all));
  }
  return fraction;
}

std::string PoolMember(std::string_view driver, std::string_view pool, std::string_view name) {
  return fmt::format("{}/{}/{}", driver, pool, name);
}

}  // namespace

Meter::Meter(const std::vector<api::Object>& cluster) {
  std::vector<const api::Node*> nodes;
  std::vector<const api::ResourceSliceSpec*> slices;
  for (const api::Object& object : cluster) {
    if (const auto* slice = std::get_if<api::ResourceSlice>(&object)) slices.push_back(&slice->spec);
    if (const auto* node = std::get_if<api::Node>(&object)) nodes.push_back(node);
  }
  for (const api::Node* node : nodes) {
    for (const auto& [name, value] : node->allocatable) {
      if (value.positive()) resources_.insert(name);
    }
  }
  std::erase_if(resources_, [](const std::string& name) { return !IsAcceleratorName(name); });
  // Other devices, such as network cards, count only where nothing is known for an accelerator.
  const auto accelerates = [](const api::ResourceSliceSpec* slice) { return IsAcceleratorDriver(slice->driver); };
  if (!resources_.empty() || std::ranges::any_of(slices, accelerates)) std::erase_if(slices, std::not_fn(accelerates));
  AddDevices(slices);
  counts_cpus_ = resources_.empty() && devices_.empty();
  if (counts_cpus_) resources_ = {"cpu"};
  for (const api::Node* node : nodes) capacity_ += Of(node->allocatable);
}

// A set of counters is one card, of which the devices that draw on it are partitions.
void Meter::AddDevices(const std::vector<const api::ResourceSliceSpec*>& slices) {
  StringTable<const api::ResourceList*> cards;
  for (const api::ResourceSliceSpec* slice : slices) {
    for (const api::CounterSet& set : slice->shared_counters) {
      cards[PoolMember(slice->driver, slice->pool, set.name)] = &set.counters;
    }
  }
  capacity_ += static_cast<double>(cards.size());
  for (const api::ResourceSliceSpec* slice : slices) {
    for (const api::Device& device : slice->devices) {
      Weight weight{.whole = device.consumes.empty() ? 1.0 : 0.0};
      capacity_ += weight.whole;
      for (const api::CounterSet& drawn : device.consumes) {
        const auto* card = Find(cards, PoolMember(slice->driver, slice->pool, drawn.name));
        if (card != nullptr) weight.whole += GreatestFraction(drawn.counters, **card);
      }
      for (const auto& [name, capacity] : device.capacity) weight.capacity[name] = capacity.value;
      devices_[PoolMember(slice->driver, slice->pool, device.name)] = std::move(weight);
    }
  }
}

double Meter::Of(const api::ResourceList& resources) const {
  double sum = 0;
  for (const auto& [name, value] : resources) {
    if (resources_.contains(name)) sum += InUnits(value);
  }
  return sum;
}

double Meter::Of(const api::Allocation& allocation) const {
  double sum = 0;
  for (const api::DeviceResult& result : allocation.results) {
    const Weight* weight = Find(devices_, PoolMember(result.driver, result.pool, result.device));
    if (weight == nullptr || result.admin_access) continue;
    sum += weight->whole * (result.consumed.empty() ? 1 : GreatestFraction(result.consumed, weight->capacity));
  }
  return sum;
}

double Meter::DeservedBy(const api::Queue& queue) const {
  if (counts_cpus_) return Of(queue.spec.deserved);
  double sum = 0;
  for (const auto& [name, value] : queue.spec.deserved) {
    // That would be a capacity, such as memory.
    if (!name.contains(".deviceclass/") && IsAcceleratorName(name)) sum += InUnits(value);
  }
  return sum;
}

}  // namespace berth::simulate
