#include "model/devices/portion.h"

#include <algorithm>
#include <optional>

#include "model/devices/capacity.h"
#include "model/devices/screen.h"

namespace berth::devices {
namespace {

// The mean over its capacities, as is what a device has free.
int64_t ShareTaken(const Ask& ask, const Model& model) {
  if (!model.shareable) return kWhole;
  if (model.capacity.empty()) return 0;
  int64_t sum = 0;
  for (const auto& [key, capacity] : model.capacity) {
    sum += Thousandths(ShareOf(key, capacity, ask.spec->capacity).value_or(Quantity()), capacity.value);
  }
  return sum / std::ssize(model.capacity);
}

// Nothing if the node could never serve it.
std::optional<Portion> PortionFor(const View& view, const Demand& demand, const Ask& ask, Withheld withheld) {
  const Device* first = nullptr;
  int64_t suited = 0;
  view.ForEachOffer([&](const Offer& offer) {
    if (ScreenIdle(demand, ask, *offer.device, withheld) != Hurdle::kCleared) return;
    if (suited++ == 0) first = offer.device;
  });
  if (first == nullptr || suited < ask.least) return std::nullopt;
  if (!IsPackable(*first) || ask.spec->admin_access) return Portion();
  return Portion{.count = static_cast<int32_t>(ask.all ? suited : ask.least),
                 .share = static_cast<int32_t>(ShareTaken(ask, *first->model))};
}

}  // namespace

Portion PortionIn(const View& view, std::span<const DemandPtr> demands, Withheld withheld) {
  int32_t count = 0;
  int64_t thousandths = 0;
  for (const DemandPtr& demand : demands) {
    if (ProblemOf(*demand)) continue;
    for (const Request& request : demand->requests) {
      std::optional<Portion> portion;
      for (size_t i = 0; i < request.asks.size() && !portion; ++i) {
        portion = PortionFor(view, *demand, request.asks[i], withheld);
      }
      if (!portion || portion->share == 0) continue;
      count += portion->count;
      thousandths += int64_t{portion->count} * portion->share;
    }
  }
  return count == 0 ? Portion() : Portion{.count = count, .share = static_cast<int32_t>(thousandths / count)};
}

std::string ProductsIn(const View& view) {
  std::string products;
  const Model* previous = nullptr;
  view.ForEachOffer([&](const Offer& offer) {
    const Model& model = *offer.device->model;
    if (&model == previous || !IsPackable(*offer.device)) return;
    previous = &model;
    std::string product = model.driver + model.product + (model.shareable ? "shared" : "whole");
    for (const auto& [key, capacity] : model.capacity) product += " " + capacity.text;
    if (!products.contains(product + ";")) products += product + ";";
  });
  return products;
}

}  // namespace berth::devices
