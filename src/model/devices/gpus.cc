#include "model/devices/gpus.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "model/devices/capacity.h"
#include "model/devices/product.h"
#include "model/devices/screen.h"

namespace berth::devices {
namespace {

constexpr Quantity kOne = Quantity::Units(1);

// `amount` × `part` ÷ `whole`, rounded down so that the parts of one GPU never come to more than 1.
Quantity PartOf(Quantity amount, Quantity part, Quantity whole) {
  if (!part.positive() || !whole.positive()) return {};
  Int128 above = std::min(part, whole).nanos();
  Int128 below = whole.nanos();
  for (; below >= Int128{1} << 80; below >>= 1) above >>= 1;
  return Quantity::Nanos(amount.nanos() * above / below);
}

// A card has one of some things, such as an optical flow unit. Taking that says nothing about a partition's size.
Quantity FractionOfSet(std::span<const CounterDraw> draws, const std::vector<Counter>& counters, const Counter& first) {
  std::map<uint32_t, std::pair<Quantity, Quantity>> families;
  for (uint32_t i = first.set_begin; i < first.set_end; ++i) families[counters[i].family].second += counters[i].size;
  for (const CounterDraw& draw : draws) {
    if (counters[draw.counter].set_begin == first.set_begin)
      families[counters[draw.counter].family].first += draw.amount;
  }
  Quantity of_many;
  Quantity of_one;
  for (const auto& [family, sums] : families) {
    Quantity& greatest = sums.second == kOne ? of_one : of_many;
    greatest = std::max(greatest, PartOf(kOne, sums.first, sums.second));
  }
  return of_many.positive() ? of_many : of_one;
}

// Each set of counters is one card.
Quantity WholeOf(const Device& device) {
  if (!device.model->accelerator) return {};
  if (device.model->consumes.empty()) return kOne;
  Edition& edition = device.slice->pool->WholeEdition(device.slice->spec.generation);
  const std::vector<CounterDraw>* of_slice = edition.DrawsOf(*device.slice);
  if (of_slice == nullptr) return kOne;
  const std::vector<CounterDraw>& draws = of_slice[&device - device.slice->devices.data()];
  const std::vector<Counter>& counters = edition.Counters();
  std::set<uint32_t> sets;
  Quantity sum;
  for (const CounterDraw& draw : draws) {
    const Counter& counter = counters[draw.counter];
    if (sets.insert(counter.set_begin).second) sum += FractionOfSet(draws, counters, counter);
  }
  return sum;
}

template <typename Taken>
Quantity ShareOfWhole(const Device& device, const Taken& taken) {
  const Quantity whole = WholeOf(device);
  // Nothing tells the size of such a share, and it must not be free.
  if (device.model->capacity.empty()) return whole;
  Quantity greatest;
  for (const auto& [key, capacity] : device.model->capacity) {
    greatest = std::max(greatest, PartOf(whole, taken(key, capacity), capacity.value));
  }
  return greatest;
}

// Nothing if the node has too few devices for it.
std::optional<Quantity> LeastFor(const View& view, const Demand& demand, const Ask& ask, Withheld withheld,
                                 const GpuKey& key) {
  std::vector<Quantity> costs;
  view.ForEachOffer([&](const Offer& offer) {
    const Device& device = *offer.device;
    if (ScreenIdle(demand, ask, device, withheld) != Hurdle::kCleared) return;
    costs.push_back(key.Counts(device.model->product) ? GpusFor(ask, device) : Quantity());
  });
  if (ask.least < 1 || std::ssize(costs) < ask.least) return std::nullopt;
  std::ranges::sort(costs);
  return std::accumulate(costs.begin(), ask.all ? costs.end() : costs.begin() + ask.least, Quantity());
}

}  // namespace

Quantity GpusFor(const Ask& ask, const Device& device) {
  if (ask.spec->admin_access) return {};
  if (!device.model->shareable) return WholeOf(device);
  return ShareOfWhole(device, [&](const std::string& key, const api::DeviceCapacity& capacity) {
    return ShareOf(key, capacity, ask.spec->capacity).value_or(Quantity());
  });
}

Quantity GpusIn(const api::DeviceResult& result, const Device* device) {
  if (result.admin_access) return {};
  if (device == nullptr) return DrivesAccelerators(AsWords(result.driver)) ? kOne : Quantity();
  if (result.share_id.empty()) return WholeOf(*device);
  return ShareOfWhole(*device, [&](const std::string& key, const api::DeviceCapacity&) {
    const Quantity* consumed = Find(result.consumed, key);
    return consumed != nullptr ? *consumed : Quantity();
  });
}

api::ResourceList GpuTotalsOf(const Catalogue& catalogue, std::span<const NodeId> nodes, std::span<const GpuKey> keys) {
  std::map<std::string_view, int64_t> by_product;
  std::set<const Device*> shared;
  std::set<std::pair<const Edition*, uint32_t>> cards;
  const auto count = [&](const Offer& offer) {
    const Device& device = *offer.device;
    if (!device.model->accelerator || !device.model->taints.empty() || !device.rule_taints.empty()) return;
    if (device.reached_by > 1 && !shared.insert(&device).second) return;
    int64_t& gpus = by_product[device.model->product];
    if (device.model->consumes.empty()) ++gpus;
    for (const CounterDraw& draw : offer.draws) {
      if (cards.emplace(offer.edition, offer.edition->Counters()[draw.counter].set_begin).second) ++gpus;
    }
  };
  for (const NodeId node : nodes) catalogue.ViewOf(node).ForEachOffer(count);
  api::ResourceList totals;
  for (const GpuKey& key : keys) {
    Quantity& total = totals[key.name];
    for (const auto& [product, gpus] : by_product) total += Quantity::Units(key.Counts(product) ? gpus : 0);
  }
  return totals;
}

api::ResourceList LeastGpusIn(const View& view, const Demand& demand, Withheld withheld, std::span<const GpuKey> keys) {
  api::ResourceList gpus;
  if (ProblemOf(demand)) return gpus;
  for (const GpuKey& key : keys) {
    for (const Request& request : demand.requests) {
      std::optional<Quantity> least;
      for (const Ask& ask : request.asks) {
        if (const std::optional<Quantity> cost = LeastFor(view, demand, ask, withheld, key)) {
          least = std::min(least.value_or(*cost), *cost);
        }
      }
      gpus[key.name] += least.value_or(Quantity());
    }
  }
  return gpus;
}

}  // namespace berth::devices
