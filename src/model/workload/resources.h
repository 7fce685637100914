#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/id.h"
#include "base/quantity.h"
#include "base/string_map.h"
#include "k8s/api/meta.h"

namespace berth::workload {

// A node resource such as "cpu", or a device key such as "deviceclass/gpu.example.com".
using ResourceId = Id<struct ResourceTag>;

inline constexpr ResourceId kCpu{0};
inline constexpr ResourceId kMemory{1};
inline constexpr ResourceId kPods{2};

inline constexpr std::string_view kGpuKeyPrefix = "gpu/";
inline constexpr std::string_view kAllGpus = "gpu/all";

struct Amount {
  ResourceId key;
  Quantity value;

  auto operator<=>(const Amount&) const = default;
};

// Sorted by key.
using Amounts = std::vector<Amount>;

// Zero if absent.
Quantity AmountOf(const Amounts& amounts, ResourceId key);
// Null if absent.
const Quantity* FindAmount(const Amounts& amounts, ResourceId key);
void AddTo(Amounts& sum, const Amounts& more);

// A running sum of each resource.
class Totals {
 public:
  Quantity operator[](ResourceId key) const { return key.index() < values_.size() ? values_[key.index()] : Quantity(); }
  Quantity& at(ResourceId key) {
    if (key.index() >= values_.size()) values_.resize(key.index() + 1);
    return values_[key.index()];
  }
  void Add(const Amounts& amounts) {
    for (const auto& [key, value] : amounts) at(key) += value;
  }
  void Subtract(const Amounts& amounts) {
    for (const auto& [key, value] : amounts) at(key) -= value;
  }
  Totals& operator-=(const Totals& other) {
    for (size_t i = 0; i < other.values_.size(); ++i) at(ResourceId(i)) -= other.values_[i];
    return *this;
  }
  // Adds the entries of `other` that are above zero, times `sign`.
  void AddPositive(const Totals& other, int sign) {
    for (size_t i = 0; i < other.values_.size(); ++i) {
      if (const Quantity value = other.values_[i]; value.positive()) at(ResourceId(i)) += sign > 0 ? value : -value;
    }
  }
  // The entries that are not zero.
  [[nodiscard]] Amounts Entries() const;

  std::strong_ordering operator<=>(const Totals& other) const;
  bool operator==(const Totals& other) const { return std::is_eq(*this <=> other); }

 private:
  std::vector<Quantity> values_;
};

class ResourceNames {
 public:
  ResourceNames();

  ResourceId Intern(std::string_view name);
  // Keeps zeros: in a limit, zero is not the same as absent.
  Amounts Intern(const api::ResourceList& list);

  [[nodiscard]] size_t size() const { return entries_.size(); }
  [[nodiscard]] const std::string& Name(ResourceId key) const { return entries_[key.index()].name; }
  // A count or capacity of DRA devices, or a GPU key. What a pod takes of it shows only when the pod is placed.
  [[nodiscard]] bool IsDevice(ResourceId key) const { return entries_[key.index()].device; }
  [[nodiscard]] bool IsDeviceCount(ResourceId key) const { return entries_[key.index()].device_count; }
  // "gpu/all" or "gpu/MODEL", which count GPUs however they were asked for.
  [[nodiscard]] bool IsGpu(ResourceId key) const { return entries_[key.index()].gpu; }
  // A device plugin's GPU, TPU or the like, as told by its name.
  [[nodiscard]] bool IsAccelerator(ResourceId key) const { return entries_[key.index()].accelerator; }
  [[nodiscard]] const std::vector<ResourceId>& device_keys() const { return device_keys_; }
  [[nodiscard]] const std::vector<ResourceId>& accelerator_keys() const { return accelerator_keys_; }

 private:
  struct Entry {
    std::string name;
    bool device = false;
    bool device_count = false;
    bool accelerator = false;
    bool gpu = false;
  };

  std::vector<Entry> entries_;
  std::vector<ResourceId> device_keys_;
  std::vector<ResourceId> accelerator_keys_;
  StringTable<ResourceId> ids_;
};

// `part` of `whole` in millionths, saturating; of nothing, any positive part is the most there is.
int64_t Millionths(Quantity part, Quantity whole);
// value × numerator ÷ denominator, to within a part in 2^32. The fraction must be in [0, 1].
Quantity Scale(Quantity value, Int128 numerator, Int128 denominator);

}  // namespace berth::workload
