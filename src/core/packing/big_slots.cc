#include "core/packing/big_slots.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace berth::core::packing {
namespace {

constexpr size_t kMostGuardedShapes = 32;
constexpr double kFullSlotPrice = 0.3;
constexpr double kExpectedGiants = 4;
// Arrivals are random, so this many standard deviations more slots are wanted than pods are expected.
constexpr double kDeviations = 3;
// Slots cost nothing while there are this many times as many as are wanted.
constexpr double kPlenty = 3;

int32_t SlotsIn(const Room& room, const Ask& ask) {
  const int32_t count = ask.On(room.model).count;
  if (count == 0 || room.whole < count) return 0;
  int32_t slots = room.whole / count;
  if (ask.cpu * slots > room.cpu) slots = static_cast<int32_t>(room.cpu / ask.cpu);
  if (ask.memory * slots > room.memory) slots = static_cast<int32_t>(room.memory / ask.memory);
  return slots;
}

}  // namespace

void BigSlots::Add(const Ask& ask, double expected, std::span<const Room> rooms) {
  double slots = 0;
  for (const Room& room : rooms) slots += static_cast<double>(SlotsIn(room, ask)) * room.nodes;
  const double wanted = expected + (kDeviations * std::sqrt(expected)) + 1;
  const double pressure = std::clamp((kPlenty - (slots / wanted)) / (kPlenty - 1), 0.0, 1.0);
  if (slots > 0 && pressure > 0) guards_.push_back({.ask = ask, .price = kFullSlotPrice * pressure});
}

void BigSlots::Update(std::span<const Trend> trends, std::span<const Ask> giants, std::span<const Room> rooms,
                      double devices) {
  guards_.clear();
  size_t shapes = 0;
  for (const Trend& trend : trends) {
    if (trend.bite.count < 2 || trend.bite.share < kWholeDevice) continue;
    Add(trend.ask, trend.rate * devices, rooms);
    if (++shapes == kMostGuardedShapes) break;
  }
  for (const Ask& giant : giants) Add(giant, kExpectedGiants, rooms);
}

double BigSlots::Loss(const Room& before, const Room& after) const {
  if (before.whole < 2) return 0;
  double loss = 0;
  // The shapes vie for the same accelerators, so only the greatest loss counts.
  for (const Guard& guard : guards_) {
    loss = std::max(loss, guard.price * (SlotsIn(before, guard.ask) - SlotsIn(after, guard.ask)));
  }
  return loss;
}

}  // namespace berth::core::packing
