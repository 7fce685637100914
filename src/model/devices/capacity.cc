#include "model/devices/capacity.h"

#include <algorithm>

namespace berth::devices {
namespace {

std::optional<Quantity> RoundIntoRange(Quantity amount, const api::RequestPolicy::Range& range) {
  if (amount < range.min) {
    amount = range.min;
  } else if (range.step && range.step->positive()) {
    // Kubernetes counts steps in whole units.
    const Int128 min = range.min.Value();
    const Int128 step = range.step->Value();
    const Int128 steps = (amount.Value() - min + step - 1) / step;
    amount = Quantity::Nanos((min + (steps * step)) * Quantity::kNanosPerUnit);
  }
  if (range.max && amount > *range.max) return std::nullopt;
  return amount;
}

std::optional<Quantity> RoundToValue(Quantity amount, const std::vector<Quantity>& values) {
  std::optional<Quantity> least;
  for (const Quantity value : values) {
    if (value >= amount && (!least || value < *least)) least = value;
  }
  return least;
}

}  // namespace

std::optional<Quantity> ShareOf(const std::string& key, const api::DeviceCapacity& capacity,
                                const api::ResourceList& requests) {
  const Quantity* requested = Find(requests, key);
  if (capacity.policy.empty()) return requested == nullptr ? capacity.value : *requested;
  const api::RequestPolicy& policy = capacity.policy.front();
  if (requested == nullptr) return policy.default_value.value_or(capacity.value);
  if (policy.valid_range) return RoundIntoRange(*requested, *policy.valid_range);
  return policy.valid_values.empty() ? *requested : RoundToValue(*requested, policy.valid_values);
}

bool CouldHold(const Model& model, const api::ResourceList& requests) {
  for (const auto& [key, amount] : requests) {
    const api::DeviceCapacity* capacity = Find(model.capacity, key);
    if (capacity == nullptr || amount > capacity->value) return false;
  }
  return !model.shareable || std::ranges::all_of(model.capacity, [&](const auto& entry) {
    const std::optional<Quantity> share = ShareOf(entry.first, entry.second, requests);
    return share && *share <= entry.second.value;
  });
}

bool HasRoom(const Device& device, const api::ResourceList& requests) {
  return device.usage->shares == 0 || std::ranges::all_of(device.model->capacity, [&](const auto& entry) {
           return ShareOf(entry.first, entry.second, requests) <= RoomIn(*device.usage, entry.first, entry.second);
         });
}

Quantity RoomIn(const Usage& usage, const std::string& key, const api::DeviceCapacity& capacity) {
  const Quantity* consumed = Find(usage.consumed, key);
  return consumed == nullptr ? capacity.value : capacity.value - *consumed;
}

int64_t Thousandths(Quantity part, Quantity whole) {
  if (part >= whole) return kWhole;
  return part.positive() ? static_cast<int64_t>(part.nanos() * kWhole / whole.nanos()) : 0;
}

}  // namespace berth::devices
