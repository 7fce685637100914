#include "model/devices/pool.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

namespace berth::devices {
namespace {

Result<> CheckDeviceNames(std::span<Slice* const> slices) {
  std::unordered_set<std::string_view> names;
  for (const Slice* slice : slices) {
    for (const Device& device : slice->devices) {
      if (!names.insert(device.name).second) return Fail(fmt::format("device {} is listed twice", device.name));
    }
  }
  return {};
}

bool HasOwnCounters(const Slice& slice) { return !slice.devices.empty() && !slice.spec.shared_counters.empty(); }

std::string_view WithoutNumber(std::string_view name) {
  return name.substr(0, name.find_last_not_of("0123456789") + 1);
}

// As "gpu-1" is of "gpu-1-mig-3", but not of "gpu-10".
bool IsStemOf(std::string_view stem, std::string_view name) {
  return name.size() > stem.size() && name.starts_with(stem) && name[stem.size()] == '-';
}

void AddDraw(std::vector<CounterDraw>& draws, uint32_t counter, Quantity amount) {
  const auto same = std::ranges::find(draws, counter, &CounterDraw::counter);
  if (same == draws.end()) {
    draws.push_back({.amount = amount, .counter = counter});
  } else {
    same->amount += amount;
  }
}

}  // namespace

std::unique_ptr<Slice> PackSlice(api::ResourceSlice slice, Models& models) {
  std::vector<api::Device> devices = std::exchange(slice.spec.devices, {});
  auto packed = std::make_unique<Slice>(Slice{.name = std::move(slice.meta.name), .spec = std::move(slice.spec)});
  packed->devices.reserve(devices.size());
  for (api::Device& device : devices) {
    packed->devices.push_back(PackDevice(packed->spec.driver, std::move(device), models));
    packed->devices.back().slice = packed.get();
  }
  return packed;
}

bool SameContent(const Slice& a, const Slice& b) {
  return a.spec == b.spec && std::ranges::equal(a.devices, b.devices, [](const Device& x, const Device& y) {
           return x.model == y.model && x.name == y.name && x.attribute_values == y.attribute_values;
         });
}

const api::NodeReach& ReachOf(const Device& device) {
  return device.slice->spec.per_device_reach ? device.model->reach : device.slice->spec.reach;
}

Edition::Edition(const Pool& pool, std::span<Slice* const> slices)
    : pool_(&pool), generation_(slices.front()->spec.generation) {
  Result<> valid = CheckDeviceNames(slices);
  const Result<CounterIndex> index = AddCounters(slices);
  if (!index) valid = std::unexpected(index.error());
  for (const Slice* slice : slices) {
    if (valid) valid = AddPartitions(*slice, *index);
  }
  if (valid) return;
  flaw_ = valid.error().message;
  partitions_.clear();
}

Result<Edition::CounterIndex> Edition::AddCounters(std::span<Slice* const> slices) {
  CounterIndex index;
  std::map<std::string_view, uint32_t> families;
  for (const Slice* slice : slices) {
    if (!slice->spec.shared_counters.empty()) counter_slices_.push_back(slice);
    const std::string_view scope = HasOwnCounters(*slice) ? slice->name : std::string_view();
    for (const api::CounterSet& set : slice->spec.shared_counters) {
      const auto [entry, added] = index.try_emplace(SetKey(set.name, scope));
      if (!added) return Fail(fmt::format("counter set {} is defined twice", set.name));
      const auto begin = static_cast<uint32_t>(counters_.size());
      const auto end = static_cast<uint32_t>(begin + set.counters.size());
      for (const auto& [name, size] : set.counters) {
        entry->second[name] = static_cast<uint32_t>(counters_.size());
        const uint32_t family = families.try_emplace(WithoutNumber(name), families.size()).first->second;
        counters_.push_back({.size = size, .set_begin = begin, .set_end = end, .family = family});
      }
    }
  }
  return index;
}

Result<> Edition::AddPartitions(const Slice& slice, const CounterIndex& index) {
  if (std::ranges::all_of(slice.devices, [](const Device& device) { return device.model->consumes.empty(); })) {
    return {};
  }
  Partitions& partitions = partitions_[slice.name] = {.slice = &slice};
  for (const Device& device : slice.devices) {
    std::vector<CounterDraw>& draws = partitions.draws.emplace_back();
    for (const api::CounterSet& wanted : device.model->consumes) {
      const auto* set = Find(index, SetKey(wanted.name, slice.name));
      if (set == nullptr) set = Find(index, SetKey(wanted.name, ""));
      if (set == nullptr) return Fail(fmt::format("device {} uses unknown counter set {}", device.name, wanted.name));
      for (const auto& [name, amount] : wanted.counters) {
        const uint32_t* counter = Find(*set, name);
        if (counter == nullptr) {
          return Fail(fmt::format("device {} uses unknown counter {} of set {}", device.name, name, wanted.name));
        }
        if (amount.positive()) AddDraw(draws, *counter, amount);
      }
    }
    draws.shrink_to_fit();
  }
  return {};
}

const std::vector<CounterDraw>* Edition::DrawsOf(const Slice& slice) const {
  const Partitions* partitions = Find(partitions_, slice.name);
  return partitions == nullptr ? nullptr : partitions->draws.data();
}

std::vector<CounterDraw> Edition::DrawsOf(const Unlisted& device) const {
  std::vector<CounterDraw> draws;
  if (device.model == nullptr || !flaw_.empty()) return draws;
  uint32_t counter = 0;
  for (const Slice* slice : counter_slices_) {
    const bool in_scope =
        !HasOwnCounters(*slice) || slice->name == device.slice || !pool_->slices().contains(device.slice);
    for (const api::CounterSet& set : slice->spec.shared_counters) {
      const auto wanted = std::ranges::find(device.model->consumes, set.name, &api::CounterSet::name);
      for (const auto& [name, size] : set.counters) {
        const Quantity* amount =
            in_scope && wanted != device.model->consumes.end() ? Find(wanted->counters, name) : nullptr;
        if (amount != nullptr && amount->positive()) draws.push_back({.amount = *amount, .counter = counter});
        ++counter;
      }
    }
  }
  return draws;
}

void Edition::DrawForUnlisted() {
  const auto draw = [&](const Unlisted& device) {
    for (const CounterDraw& each : DrawsOf(device)) counters_[each.counter].room -= each.amount;
  };
  for (const auto& [name, slice] : pool_->slices()) {
    if (slice->spec.generation >= generation_) continue;
    for (const Device& device : slice->devices) {
      if (device.usage->newest == &device && device.usage->taken()) draw({.model = device.model, .slice = slice->name});
    }
  }
  for (const auto& [name, device] : pool_->unlisted()) {
    if (pool_->IsTaken(name)) draw(device);
  }
  for (const auto& [name, device] : pool_->unlisted()) {
    if (device.model == nullptr) CloseCountersOf(name);
  }
}

// Nothing says what it draws. If it is named after a device, it is a part of that; otherwise it may overlap anything.
void Edition::CloseCountersOf(std::string_view unknown) {
  const auto close = [&](uint32_t begin, uint32_t end) {
    for (uint32_t i = begin; i < end; ++i) counters_[i].room = std::min(counters_[i].room, Quantity());
  };
  bool found = false;
  for (const auto& [name, partitions] : partitions_) {
    for (size_t i = 0; i < partitions.draws.size(); ++i) {
      if (!IsStemOf(partitions.slice->devices[i].name, unknown)) continue;
      for (const CounterDraw& draw : partitions.draws[i]) {
        close(counters_[draw.counter].set_begin, counters_[draw.counter].set_end);
        found = true;
      }
    }
  }
  if (!found) close(0, static_cast<uint32_t>(counters_.size()));
}

const std::vector<Counter>& Edition::Counters() {
  if (std::exchange(counted_at_, pool_->bookings()) == pool_->bookings()) return counters_;
  for (Counter& counter : counters_) counter.room = counter.size;
  for (const auto& [name, partitions] : partitions_) {
    for (size_t i = 0; i < partitions.draws.size(); ++i) {
      if (!partitions.slice->devices[i].usage->taken()) continue;
      for (const CounterDraw& draw : partitions.draws[i]) counters_[draw.counter].room -= draw.amount;
    }
  }
  DrawForUnlisted();
  overdrawn_ = std::ranges::any_of(counters_, [](const Counter& counter) { return counter.room < Quantity(); });
  return counters_;
}

bool Edition::Overdrawn() {
  Counters();
  return overdrawn_;
}

void Pool::Reindex() {
  editions_.clear();
  slices_by_generation_.clear();
  has_counters_ = false;
  for (auto& [name, usage] : usage_) {
    if (usage.taken() && usage.newest != nullptr) {
      unlisted_[name] = {.model = usage.newest->model, .slice = usage.newest->slice->name};
    } else if (usage.taken()) {
      unlisted_.try_emplace(name);
    }
    usage.listings = 0;
    usage.newest = nullptr;
  }
  for (const auto& [name, slice] : slices_) {
    ++slices_by_generation_[slice->spec.generation];
    has_counters_ = has_counters_ || !slice->spec.shared_counters.empty();
    for (Device& device : slice->devices) {
      Usage& usage = usage_[device.name];
      device.usage = &usage;
      if (usage.listings++ == 0 || usage.newest->slice->spec.generation < slice->spec.generation) {
        usage.newest = &device;
      }
    }
  }
  std::erase_if(usage_, [](const auto& entry) { return entry.second.listings == 0 && !entry.second.taken(); });
  std::erase_if(unlisted_,
                [&](const auto& entry) { return !IsTaken(entry.first) || FindUsage(entry.first)->listings > 0; });
}

bool Pool::IsTaken(std::string_view device) const {
  const Usage* usage = FindUsage(device);
  return usage != nullptr && usage->taken();
}

bool Pool::ForgetReleased() {
  ++bookings_;
  return std::erase_if(unlisted_, [&](const auto& entry) { return !IsTaken(entry.first); }) > 0 && has_counters_;
}

Pool::Standing Pool::StandingOf(std::span<Slice* const> reached) const {
  const api::ResourceSliceSpec& spec = reached.front()->spec;
  // A node that sees a whole generation by itself goes on using it, whatever is published for other nodes.
  if (std::ssize(reached) == spec.slice_count) return Standing::kComplete;
  const auto [newest, count] = *slices_by_generation_.rbegin();
  if (newest > spec.generation) return Standing::kObsolete;
  // Only a 1.34 server admits counters beside devices, and that release does not mind more slices than are stated.
  const bool surplus_allowed = std::ranges::all_of(reached, [](const Slice* slice) { return HasOwnCounters(*slice); });
  const bool complete = count == spec.slice_count || (count > spec.slice_count && surplus_allowed);
  return complete ? Standing::kComplete : Standing::kIncomplete;
}

Edition& Pool::EditionOf(std::span<Slice* const> reached) {
  const api::ResourceSliceSpec& spec = reached.front()->spec;
  if (slices_by_generation_.at(spec.generation) == spec.slice_count) return WholeEdition(spec.generation);
  std::vector<std::string_view> names;
  for (const Slice* slice : reached) names.emplace_back(slice->name);
  return editions_.try_emplace({spec.generation, std::move(names)}, *this, reached).first->second;
}

Edition& Pool::WholeEdition(int64_t generation) {
  const decltype(editions_)::key_type key(generation, {});
  if (Edition* known = Find(editions_, key)) return *known;
  std::vector<Slice*> slices;
  for (const auto& [name, slice] : slices_) {
    if (slice->spec.generation == generation) slices.push_back(slice);
  }
  return editions_.try_emplace(key, *this, slices).first->second;
}

const Device* Pool::Book(const api::DeviceResult& result, int sign) {
  ++bookings_;
  const auto entry = usage_.try_emplace(result.device).first;
  Usage& usage = entry->second;
  if (result.share_id.empty()) {
    usage.exclusive += sign;
  } else {
    usage.shares += sign;
    for (const auto& [key, amount] : result.consumed) usage.consumed[key] += sign > 0 ? amount : -amount;
    if (usage.shares == 0) usage.consumed.clear();
  }
  const Device* device = usage.newest;
  if (device == nullptr && has_counters_) unlisted_.try_emplace(result.device);
  if (usage.listings == 0 && !usage.taken()) usage_.erase(entry);
  return device;
}

}  // namespace berth::devices
