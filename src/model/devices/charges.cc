#include "model/devices/charges.h"

#include <algorithm>

#include "model/devices/capacity.h"
#include "model/devices/gpus.h"
#include "model/devices/packing.h"

namespace berth::devices {
namespace {

constexpr std::string_view kClassInfix = "deviceclass/";

std::string QuotaKey(std::string_view dimension, std::string_view class_name) {
  std::string key;
  key.reserve(dimension.size() + 1 + kClassInfix.size() + class_name.size());
  if (!dimension.empty()) key.append(dimension).push_back('.');
  key.append(kClassInfix).append(class_name);
  return key;
}

std::string_view DimensionOf(std::string_view key, std::string_view driver, std::string_view class_name) {
  const QualifiedName name = Qualify(key, driver);
  return name.domain == driver || name.domain == class_name ? name.id : key;
}

const Class* ClassNamedFor(const Demand& demand, const api::DeviceResult& result) {
  for (const Request& request : demand.requests) {
    for (const Ask& ask : request.asks) {
      if (ask.label == result.request) return ask.device_class.get();
    }
  }
  return nullptr;
}

void ChargeCount(api::ResourceList& charges, const Class& charged, int64_t count, const Classes& classes) {
  charges[QuotaKey("", charged.name)] += Quantity::Units(count);
  if (classes.Serves(charged)) charges[charged.spec->extended_resource_name] += Quantity::Units(count);
}

void ChargeClass(api::ResourceList& charges, const Class& charged, const api::DeviceResult& result,
                 const Device* device, const Classes& classes) {
  ChargeCount(charges, charged, 1, classes);
  const auto charge = [&](const std::string& key, Quantity amount) {
    charges[QuotaKey(DimensionOf(key, result.driver, charged.name), charged.name)] += amount;
  };
  if (!result.share_id.empty()) {
    for (const auto& [key, amount] : result.consumed) charge(key, amount);
  } else if (device != nullptr) {
    for (const auto& [key, capacity] : device->model->capacity) charge(key, capacity.value);
  }
}

bool IsTainted(const Device& device) { return !device.model->taints.empty() || !device.rule_taints.empty(); }

// Calls `visit(key, amount, is_count)` for each quota key that the whole device comes under.
template <typename Visit>
void ForEachQuotaKey(const Device& device, const Classes& classes, const Visit& visit) {
  for (const auto& [name, defined] : classes.defined()) {
    if (!defined->Selects(device)) continue;
    visit(QuotaKey("", name), Quantity::Units(1), true);
    for (const auto& [key, capacity] : device.model->capacity) {
      visit(QuotaKey(DimensionOf(key, device.model->driver, name), name), capacity.value, false);
    }
  }
}

// What the pool's usable partitions can come to at one time, under each key by itself.
api::ResourceList PackPool(Pool& pool, const Classes& classes) {
  const std::vector<CounterDraw> no_draws;
  std::map<int64_t, StringMap<std::vector<Partition>>> by_generation;
  for (const auto& [name, slice] : pool.slices()) {
    const std::vector<CounterDraw>* draws = pool.WholeEdition(slice->spec.generation).DrawsOf(*slice);
    auto& by_key = by_generation[slice->spec.generation];
    for (size_t i = 0; i < slice->devices.size(); ++i) {
      const Device& device = slice->devices[i];
      if (device.reached_by == 0 || device.model->consumes.empty() || IsTainted(device)) continue;
      ForEachQuotaKey(device, classes, [&](const std::string& key, Quantity amount, bool) {
        by_key[key].push_back({.draws = draws == nullptr ? &no_draws : &draws[i], .worth = amount});
      });
    }
  }
  api::ResourceList packed;
  for (const auto& [generation, by_key] : by_generation) {
    const std::vector<Counter>& counters = pool.WholeEdition(generation).Counters();
    for (const auto& [key, partitions] : by_key) packed[key] += BestPacking(partitions, counters);
  }
  return packed;
}

// Null if it is gone.
const Device* DeviceOf(const api::DeviceResult& result, Catalogue& catalogue) {
  const Pool* pool = catalogue.FindPool(result.driver, result.pool);
  const Usage* usage = pool == nullptr ? nullptr : pool->FindUsage(result.device);
  return usage == nullptr ? nullptr : usage->newest;
}

}  // namespace

api::ResourceList ChargesOf(const Demand& demand, const api::Allocation& allocation, Catalogue& catalogue,
                            const Classes& classes) {
  api::ResourceList charges;
  for (const api::DeviceResult& result : allocation.results) {
    if (result.admin_access) continue;
    const Device* device = DeviceOf(result, catalogue);
    const Class* named = ClassNamedFor(demand, result);
    if (named != nullptr) ChargeClass(charges, *named, result, device, classes);
    for (const GpuKey& key : classes.gpu_keys()) {
      if (!key.Counts(device != nullptr ? std::string_view(device->model->product) : "")) continue;
      if (const Quantity gpus = GpusIn(result, device); gpus.positive()) charges[key.name] += gpus;
    }
    if (device == nullptr) continue;
    for (const auto& [name, other] : classes.defined()) {
      if (other.get() != named && other->Selects(*device)) ChargeClass(charges, *other, result, device, classes);
    }
  }
  return charges;
}

api::ResourceList GpusByProduct(const api::Allocation& allocation, Catalogue& catalogue) {
  api::ResourceList gpus;
  for (const api::DeviceResult& result : allocation.results) {
    const Device* device = DeviceOf(result, catalogue);
    const Quantity amount = GpusIn(result, device);
    if (amount.positive()) gpus[device != nullptr ? device->model->product : ""] += amount;
  }
  return gpus;
}

api::Allocation WithdrawnPart(const api::Allocation& allocation, Catalogue& catalogue) {
  api::Allocation part;
  for (const api::DeviceResult& result : allocation.results) {
    const Device* device = DeviceOf(result, catalogue);
    if (device == nullptr || IsTainted(*device)) part.results.push_back(result);
  }
  return part;
}

api::ResourceList NominalChargesOf(const Demand& demand, const Catalogue& catalogue, const Classes& classes,
                                   const Supersets& supersets) {
  api::ResourceList charges;
  const auto charge = [&](const Ask& ask, const Class& charged) {
    ChargeCount(charges, charged, ask.least, classes);
    for (const auto& [key, amount] : ask.spec->capacity) {
      // No device is chosen yet, so any driver's domain is taken to be that of the device.
      const QualifiedName name = Qualify(key, charged.name);
      const bool own_domain = name.domain == charged.name || catalogue.HasDriver(name.domain);
      if (amount.positive()) charges[QuotaKey(own_domain ? name.id : key, charged.name)] += amount.Times(ask.least);
    }
  };
  for (const Request& request : demand.requests) {
    if (request.asks.empty()) continue;
    const Ask& ask = request.asks.front();
    if (ask.spec->admin_access || ask.least < 1) continue;
    charge(ask, *ask.device_class);
    if (const std::vector<std::string>* others = Find(supersets, ask.device_class->name)) {
      for (const std::string& name : *others) charge(ask, *classes.defined().at(name));
    }
  }
  return charges;
}

void ParseLimits(const api::ResourceList& quota, const Classes& classes, std::vector<Limit>& limits) {
  for (const auto& [text, room] : quota) {
    const std::string_view key = text;
    if (const auto gpus = std::ranges::find(classes.gpu_keys(), key, &GpuKey::name); gpus != classes.gpu_keys().end()) {
      limits.push_back({.key = key, .gpus = &*gpus, .room = room});
      continue;
    }
    if (const Class* const* serving = Find(classes.serving(), key)) {
      limits.push_back({.key = key, .device_class = *serving, .room = room});
      continue;
    }
    const size_t infix = key.rfind(kClassInfix);
    if (infix == std::string_view::npos || infix == 1 || (infix > 0 && key[infix - 1] != '.')) continue;
    const auto* named = Find(classes.defined(), key.substr(infix + kClassInfix.size()));
    if (named == nullptr) continue;
    Limit limit{.key = key, .device_class = named->get(), .room = room};
    if (infix > 0) limit.dimension = key.substr(0, infix - 1);
    limits.push_back(limit);
  }
}

Quantity CostOf(const Limit& limit, const Ask& ask, const Device& device) {
  // A result names no generation, so it is charged as the newest.
  const Device& newest = *device.usage->newest;
  if (ask.spec->admin_access) return {};
  if (limit.gpus != nullptr) {
    return limit.gpus->Counts(newest.model->product) != limit.others ? GpusFor(ask, device) : Quantity();
  }
  if (limit.device_class != ask.device_class.get() && !limit.device_class->Selects(newest)) return {};
  if (limit.dimension.empty()) return Quantity::Units(1);
  const bool shared = device.model->shareable;
  Quantity cost;
  for (const auto& [key, capacity] : (shared ? device : newest).model->capacity) {
    if (DimensionOf(key, device.model->driver, limit.device_class->name) != limit.dimension) continue;
    cost += shared ? ShareOf(key, capacity, ask.spec->capacity).value_or(Quantity()) : capacity.value;
  }
  return cost;
}

void ClusterTotals::Update(const Catalogue::Changes& changes, const Classes& classes) {
  if (!sums_ || !changes.any) return;
  for (const Device* device : changes.gained) Count(*device, +1, classes);
  for (const Device* device : changes.lost) Count(*device, -1, classes);
  // A slice may hold nothing but the counters of devices that stay as they are.
  const auto note = [&](const Slice& slice) {
    if (!slice.spec.shared_counters.empty()) to_repack_.emplace(slice.spec.driver, slice.spec.pool);
  };
  for (const Slice* slice : changes.added) note(*slice);
  for (const auto& slice : changes.retired) note(*slice);
  list_is_current_ = false;
}

void ClusterTotals::Invalidate() {
  sums_.reset();
  packed_.clear();
  by_classes_.clear();
  list_is_current_ = false;
}

const api::ResourceList& ClusterTotals::Get(Catalogue& catalogue, const Classes& classes) {
  if (list_is_current_) return list_;
  if (!sums_) {
    sums_.emplace();
    for (const auto& [name, slice] : catalogue.slices()) {
      for (const Device& device : slice->devices) {
        if (device.reached_by > 0) Count(device, +1, classes);
      }
    }
  }
  Repack(catalogue, classes);
  FindSupersets();
  list_.clear();
  for (const auto& [name, defined] : classes.defined()) list_.try_emplace(QuotaKey("", name));
  std::erase_if(*sums_, [](const auto& entry) { return entry.second.devices == 0; });
  for (const auto& [key, sum] : *sums_) {
    if (sum.unbounded > 0) {
      list_.erase(key);
    } else {
      list_[key] = sum.amount;
    }
  }
  list_is_current_ = true;
  return list_;
}

api::ResourceList ClusterTotals::OwnPart(const View& view, const Classes& classes) const {
  api::ResourceList own;
  std::set<PoolName> partitioned;
  view.ForEachOffer([&](const Offer& offer) {
    const Device& device = *offer.device;
    if (device.reached_by > 1 || IsTainted(device)) return;
    if (device.model->consumes.empty()) {
      ForEachQuotaKey(device, classes, [&](const std::string& key, Quantity amount, bool) { own[key] += amount; });
    } else if (!device.slice->spec.reach.node_name.empty()) {
      partitioned.emplace(device.slice->spec.driver, device.slice->spec.pool);
    }
  });
  for (const PoolName& name : partitioned) {
    const auto packed = packed_.find(name);
    if (packed == packed_.end()) continue;
    for (const auto& [key, amount] : packed->second) own[key] += amount;
  }
  return own;
}

void ClusterTotals::Count(const Device& device, int sign, const Classes& classes) {
  const bool partition = !device.model->consumes.empty();
  if (partition) to_repack_.emplace(device.slice->spec.driver, device.slice->spec.pool);
  const bool adds = !partition && !IsTainted(device);
  std::vector<std::string_view> selecting;
  for (const auto& [name, defined] : classes.defined()) {
    if (defined->Selects(device)) selecting.emplace_back(name);
  }
  by_classes_[std::move(selecting)] += sign;
  ForEachQuotaKey(device, classes, [&](const std::string& key, Quantity amount, bool is_count) {
    Sum& sum = (*sums_)[key];
    if (adds) sum.amount += sign > 0 ? amount : -amount;
    sum.devices += sign;
    if (is_count && device.model->shareable) sum.unbounded += sign;
  });
}

void ClusterTotals::FindSupersets() {
  std::erase_if(by_classes_, [](const auto& entry) { return entry.second == 0; });
  supersets_.clear();
  for (const auto& entry : by_classes_) {
    const std::vector<std::string_view>& names = entry.first;
    for (const std::string_view name : names) {
      std::erase_if(supersets_.try_emplace(std::string(name), names.begin(), names.end()).first->second,
                    [&](const std::string& other) { return other == name || std::ranges::count(names, other) == 0; });
    }
  }
  std::erase_if(supersets_, [](const auto& entry) { return entry.second.empty(); });
}

void ClusterTotals::Repack(Catalogue& catalogue, const Classes& classes) {
  for (const PoolName& name : std::exchange(to_repack_, {})) {
    api::ResourceList& packed = packed_[name];
    for (const auto& [key, amount] : packed) (*sums_)[key].amount -= amount;
    Pool* pool = catalogue.FindPool(name.first, name.second);
    packed = pool == nullptr ? api::ResourceList() : PackPool(*pool, classes);
    for (const auto& [key, amount] : packed) (*sums_)[key].amount += amount;
    if (packed.empty()) packed_.erase(name);
  }
}

}  // namespace berth::devices
