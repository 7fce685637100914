#include "model/workload/resources.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "model/workload/accelerators.h"

namespace berth::workload {

const Quantity* FindAmount(const Amounts& amounts, ResourceId key) {
  const auto found = std::ranges::find(amounts, key, &Amount::key);
  return found == amounts.end() ? nullptr : &found->value;
}

Quantity AmountOf(const Amounts& amounts, ResourceId key) {
  const Quantity* found = FindAmount(amounts, key);
  return found != nullptr ? *found : Quantity();
}

void AddTo(Amounts& sum, const Amounts& more) {
  for (const Amount& amount : more) {
    const auto place = std::ranges::lower_bound(sum, amount.key, {}, &Amount::key);
    if (place != sum.end() && place->key == amount.key) {
      place->value += amount.value;
    } else {
      sum.insert(place, amount);
    }
  }
}

Amounts Totals::Entries() const {
  Amounts entries;
  for (size_t i = 0; i < values_.size(); ++i) {
    if (values_[i] != Quantity()) entries.push_back({.key = ResourceId(i), .value = values_[i]});
  }
  return entries;
}

std::strong_ordering Totals::operator<=>(const Totals& other) const {
  for (size_t i = 0; i < std::max(values_.size(), other.values_.size()); ++i) {
    if (const auto order = (*this)[ResourceId(i)] <=> other[ResourceId(i)]; std::is_neq(order)) return order;
  }
  return std::strong_ordering::equal;
}

ResourceNames::ResourceNames() {
  for (const char* name : {"cpu", "memory", "pods"}) Intern(name);
}

ResourceId ResourceNames::Intern(std::string_view name) {
  if (const ResourceId* known = Find(ids_, name)) return *known;
  const ResourceId key(entries_.size());
  const bool count = name.starts_with("deviceclass/");
  const bool gpu = name.starts_with(kGpuKeyPrefix);
  const bool device = count || gpu || name.contains(".deviceclass/");
  const bool accelerator = !device && NamesAnAccelerator(name);
  entries_.push_back(
      {.name = std::string(name), .device = device, .device_count = count, .accelerator = accelerator, .gpu = gpu});
  if (device) device_keys_.push_back(key);
  if (accelerator) accelerator_keys_.push_back(key);
  ids_.emplace(name, key);
  return key;
}

Amounts ResourceNames::Intern(const api::ResourceList& list) {
  Amounts amounts;
  amounts.reserve(list.size());
  for (const auto& [name, value] : list) amounts.push_back({.key = Intern(name), .value = value});
  std::ranges::sort(amounts);
  return amounts;
}

int64_t Millionths(Quantity part, Quantity whole) {
  constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
  if (!part.positive()) return 0;
  if (!whole.positive()) return kMost;
  constexpr Int128 kLarge = Int128{1} << 100;
  const Int128 ratio = part.nanos() < kLarge ? part.nanos() * 1'000'000 / whole.nanos()
                                             : part.nanos() / std::max<Int128>(1, whole.nanos() / 1'000'000);
  return static_cast<int64_t>(std::min<Int128>(ratio, kMost));
}

Quantity Scale(Quantity value, Int128 numerator, Int128 denominator) {
  // Exact for round numbers, which have many factors in common.
  Int128 common = denominator;
  for (Int128 rest = numerator; rest != 0;) common = std::exchange(rest, common % rest);
  numerator /= common;
  denominator /= common;
  while (denominator >= Int128{1} << 62) {
    numerator >>= 1;
    denominator >>= 1;
  }
  return Quantity::Nanos((value.nanos() / denominator * numerator) +
                         (value.nanos() % denominator * numerator / denominator));
}

}  // namespace berth::workload
