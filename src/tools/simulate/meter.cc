#include "tools/simulate/meter.h"

#include <fmt/core.h>

#include <algorithm>

#include "model/devices/product.h"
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
    if (const auto* each = std::get_if<api::DeviceClass>(&object))
      served_[each->meta.name] = each->extended_resource_name;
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

// How many of the largest devices that much of a capacity comes to.
double Meter::DevicesHolding(std::string_view dimension, Quantity amount) const {
  Quantity largest;
  for (const auto& [name, weight] : devices_) {
    for (const auto& [key, size] : weight.capacity) {
      if (key == dimension || key.ends_with(fmt::format("/{}", dimension))) largest = std::max(largest, size);
    }
  }
  return largest.positive() ? InUnits(amount) / InUnits(largest) : 0;
}

double Meter::OfQuota(const api::ResourceList& amounts) const {
  constexpr std::string_view kClass = "deviceclass/";
  if (counts_cpus_) return Of(amounts);
  if (const Quantity* all = Find(amounts, workload::kAllGpus)) return InUnits(*all);
  double of_models = 0;
  double of_resources = 0;
  StringMap<double> of_classes;
  for (const auto& [name, value] : amounts) {
    const size_t at = name.find(kClass);
    if (name.starts_with(workload::kGpuKeyPrefix)) {
      of_models += InUnits(value);
    } else if (at == std::string::npos) {
      of_resources += IsAcceleratorName(name) ? InUnits(value) : 0;
    } else if (at == 0) {
      of_classes[name.substr(kClass.size())] = InUnits(value);
    } else {
      of_classes.try_emplace(name.substr(at + kClass.size()), DevicesHolding(name.substr(0, at - 1), value));
    }
  }
  for (const auto& [name, gpus] : of_classes) {
    const std::string* resource = Find(served_, name);
    const bool counted = resource != nullptr && amounts.contains(*resource);
    if (!counted && !devices_.empty() && devices::DrivesAccelerators(devices::AsWords(name))) of_resources += gpus;
  }
  return std::max(of_models, of_resources);
}

}  // namespace berth::simulate
