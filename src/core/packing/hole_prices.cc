#include "core/packing/hole_prices.h"

#include <algorithm>
#include <cmath>

namespace berth::core::packing {
namespace {

constexpr double kSmoothing = 0.004;
constexpr double kLowestPrice = -0.1;
constexpr double kMostImbalance = 3;
// Many small shares fill one hole, so that their prices would overshoot at the full pace.
constexpr double kFullPaceSize = 0.3;

}  // namespace

void HolePrices::CountDemand(std::span<const Trend> trends, double devices) {
  for (auto& [sizes, lot] : lots_) lot.demand = lot.supply = 0;
  std::vector<int32_t> sizes;
  for (const Trend& trend : trends) {
    sizes.clear();
    for (const Bite& bite : trend.ask.bites) sizes.push_back(bite.count > 0 ? std::max(1, StepOf(bite.share)) : 0);
    lots_[sizes].demand += trend.rate * trend.bite.count * devices;
  }
  std::erase_if(lots_, [](const auto& entry) { return entry.second.demand <= 0; });
}

HolePrices::Curve HolePrices::Flow(size_t model, Curve holes) {
  // Lots of one size differ only in price, so they are summed first.
  Curve appeal{};
  std::vector<int32_t> present;
  const auto appeal_of = [](int32_t size, const Lot& lot) {
    return std::exp(((static_cast<double>(size) / kSteps) - lot.discount) / kSmoothing);
  };
  for (const auto& [sizes, lot] : lots_) {
    if (model >= sizes.size() || sizes[model] == 0) continue;
    if (appeal[sizes[model]] == 0) present.push_back(sizes[model]);
    appeal[sizes[model]] += appeal_of(sizes[model], lot);
  }

  Curve fillings{};
  Curve worth{};
  for (int32_t hole = 0; hole <= kSteps; ++hole) {
    double sum = 0;
    for (const int32_t size : present) sum += size <= hole ? appeal[size] * fillings[hole - size] : 0;
    fillings[hole] = 1 + sum;
    if (sum > 0) worth[hole] = kSmoothing * std::log(fillings[hole]);
  }

  Curve filled{};
  for (int32_t hole = kSteps; hole > 0; --hole) {
    if (holes[hole] <= 0) continue;
    for (const int32_t size : present) {
      if (size > hole) continue;
      const double taken = holes[hole] * (appeal[size] * fillings[hole - size] / fillings[hole]);
      filled[size] += taken;
      holes[hole - size] += taken;
    }
  }
  for (auto& [sizes, lot] : lots_) {
    if (model >= sizes.size() || sizes[model] == 0) continue;
    lot.supply += filled[sizes[model]] * (appeal_of(sizes[model], lot) / appeal[sizes[model]]);
  }
  return worth;
}

void HolePrices::Update(std::span<const Trend> trends, std::span<const Room> rooms, double devices) {
  CountDemand(trends, devices);
  std::vector<Curve> holes;
  for (const Room& room : rooms) {
    if (room.model >= holes.size()) holes.resize(room.model + 1);
    holes[room.model][kSteps] += static_cast<double>(room.whole) * room.nodes;
    for (const int32_t hole : room.holes) holes[room.model][StepOf(hole)] += room.nodes;
  }
  worth_.resize(holes.size());
  for (size_t model = 0; model < holes.size(); ++model) worth_[model] = Flow(model, holes[model]);

  for (auto& [sizes, lot] : lots_) {
    const double size = static_cast<double>(std::ranges::max(sizes)) / kSteps;
    const double imbalance = lot.supply > 0
                                 ? std::clamp(std::log(lot.demand / lot.supply), -kMostImbalance, kMostImbalance)
                                 : kMostImbalance;
    const double rise = kSmoothing / 2 * imbalance * std::min(1.0, size / kFullPaceSize);
    lot.discount = std::clamp(lot.discount - rise, 0.0, size - kLowestPrice);
  }
}

}  // namespace berth::core::packing
