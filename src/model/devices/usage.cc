#include "model/devices/usage.h"

#include <algorithm>
#include <map>
#include <set>

#include "model/devices/capacity.h"
#include "model/devices/portion.h"

namespace berth::devices {
namespace {

int64_t FreeThousandths(const Offer& offer) {
  const Device& device = *offer.device;
  if (device.held()) return 0;
  if (device.usage->shares > 0) {
    if (device.model->capacity.empty()) return kWhole;
    int64_t sum = 0;
    for (const auto& [key, capacity] : device.model->capacity) {
      sum += Thousandths(RoomIn(*device.usage, key, capacity), capacity.value);
    }
    return sum / std::ssize(device.model->capacity);
  }
  if (!device.model->consumes.empty() && offer.edition->Overdrawn()) return 0;
  int64_t free = kWhole;
  for (const CounterDraw& draw : offer.draws) {
    free = std::min(free, Thousandths(offer.edition->Counters()[draw.counter].room, draw.amount));
  }
  return free;
}

bool OverdrawsCounter(Pool& pool, const Device& device) {
  if (device.model->consumes.empty()) return false;
  Edition& edition = pool.WholeEdition(device.slice->spec.generation);
  const std::vector<CounterDraw>* draws = edition.DrawsOf(*device.slice);
  return draws != nullptr &&
         std::ranges::any_of(draws[&device - device.slice->devices.data()], [&](const CounterDraw& draw) {
           return edition.Counters()[draw.counter].room < Quantity();
         });
}

bool OverdrawsCounter(Pool& pool, const Unlisted& device) {
  return std::ranges::any_of(pool.slices(), [&](const auto& entry) {
    Edition& edition = pool.WholeEdition(entry.second->spec.generation);
    return std::ranges::any_of(edition.DrawsOf(device), [&](const CounterDraw& draw) {
      return edition.Counters()[draw.counter].room < Quantity();
    });
  });
}

// Of the devices that draw on one set of counters, the one that draws the most is taken to be the whole.
std::set<const Device*> WholesIn(const View& view) {
  std::map<std::pair<const Pool*, std::string_view>, std::pair<Quantity, const Device*>> greatest;
  view.ForEachOffer([&](const Offer& offer) {
    if (offer.device->model->consumes.empty()) return;
    const api::CounterSet& counters = offer.device->model->consumes.front();
    Quantity sum;
    for (const auto& [name, amount] : counters.counters) sum += amount;
    auto& best = greatest[{offer.device->slice->pool, counters.name}];
    if (best.second == nullptr || sum > best.first) best = {sum, offer.device};
  });
  std::set<const Device*> wholes;
  for (const auto& [key, best] : greatest) wholes.insert(best.second);
  return wholes;
}

}  // namespace

NodeStock StockOf(const View& view) {
  NodeStock stock;
  view.ForEachOffer([&](const Offer& offer) {
    const Model& model = *offer.device->model;
    if (offer.device->reached_by != 1 || model.shareable || !model.consumes.empty()) stock.whole_only = false;
    if (offer.device->reached_by != 1) return;
    const int64_t free = FreeThousandths(offer);
    stock.total += kWhole;
    stock.free += free;
    stock.has_accelerators = stock.has_accelerators || model.accelerator;
    if (!IsPackable(*offer.device)) return;
    ++stock.packable;
    if (free == kWhole) {
      ++stock.untouched;
    } else if (free > 0) {
      stock.holes.push_back(static_cast<int32_t>(free));
    }
  });
  std::ranges::sort(stock.holes);
  return stock;
}

std::vector<DeviceState> SurveyOf(const View& view) {
  const std::set<const Device*> wholes = WholesIn(view);
  std::vector<DeviceState> states;
  view.ForEachOffer([&](const Offer& offer) {
    const Device& device = *offer.device;
    if (device.reached_by != 1 || !device.model->accelerator) return;
    const bool partition = !IsPackable(device) && !wholes.contains(&device);
    if (partition && !device.usage->taken()) return;
    DeviceState state{.id = device.model->driver + "/" + device.slice->spec.pool + "/" + device.name,
                      .product = device.model->product,
                      .free = static_cast<int32_t>(FreeThousandths(offer)),
                      .partition = partition};
    if (!device.model->taints.empty()) state.taint = device.model->taints.front();
    for (const api::Taint* taint : device.rule_taints) {
      if (!state.taint && Repels(*taint)) state.taint = *taint;
    }
    states.push_back(std::move(state));
  });
  return states;
}

bool IsOverbooked(Pool& pool, const api::DeviceResult& result) {
  const Usage* usage = pool.FindUsage(result.device);
  if (usage == nullptr) return false;
  const Device* device = usage->newest;
  const bool shareable = usage->exclusive == 0 && (device == nullptr || device->model->shareable);
  if (!shareable && usage->exclusive + usage->shares > 1) return true;
  if (device == nullptr) {
    const Unlisted* unlisted = Find(pool.unlisted(), result.device);
    return unlisted != nullptr && OverdrawsCounter(pool, *unlisted);
  }
  for (const auto& [key, capacity] : device->model->capacity) {
    if (RoomIn(*usage, key, capacity) < Quantity()) return true;
  }
  return OverdrawsCounter(pool, *device);
}

bool CountersAllow(const Offer& offer) {
  const Model& model = *offer.device->model;
  if (model.consumes.empty() || (model.shareable && offer.device->usage->taken())) return true;
  if (offer.edition->Overdrawn()) return false;
  const std::vector<Counter>& counters = offer.edition->Counters();
  return std::ranges::all_of(offer.draws,
                             [&](const CounterDraw& draw) { return draw.amount <= counters[draw.counter].room; });
}

}  // namespace berth::devices
