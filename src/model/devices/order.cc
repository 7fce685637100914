#include "model/devices/order.h"

#include <algorithm>
#include <compare>
#include <utility>
#include <vector>

#include "model/devices/capacity.h"

namespace berth::devices {
namespace {

struct Rank {
  bool waits_to_bind = false;
  bool off_aim = false;
  int64_t own_room = kWhole;
  int64_t parent_room = kWhole;
  uint32_t first_sibling = 0;
  uint32_t slot = 0;

  auto operator<=>(const Rank&) const = default;
};

int64_t MeanRoom(const Puzzle& puzzle, Range meters) {
  if (meters.empty()) return kWhole;
  int64_t sum = 0;
  for (const Meter& meter : meters.of(puzzle.meters)) sum += Thousandths(meter.room, meter.size);
  return sum / meters.size();
}

Rank RankOf(const Puzzle& puzzle, const Candidate& candidate) {
  const Slot& slot = puzzle.slots[candidate.slot];
  // A share that consumes nothing still keeps the device from being whole.
  const bool whole = !slot.shareable || (!slot.shared && slot.picks == 0);
  const int64_t room = whole ? kWhole : std::min(MeanRoom(puzzle, slot.capacities), kWhole - 1);
  return {.waits_to_bind = !slot.offer.device->model->binding_conditions.empty(),
          .off_aim = puzzle.aim && slot.offer.device->model->accelerator && *puzzle.aim != room,
          .own_room = room,
          .parent_room = MeanRoom(puzzle, slot.parent),
          .first_sibling = slot.first_sibling,
          .slot = candidate.slot};
}

}  // namespace

bool PackAlike(const Puzzle& puzzle, const Candidate& a, const Candidate& b) {
  const Rank first = RankOf(puzzle, a);
  const Rank second = RankOf(puzzle, b);
  return first.waits_to_bind == second.waits_to_bind && first.own_room == second.own_room &&
         first.parent_room == second.parent_room;
}

void OrderCandidates(Puzzle& puzzle, const Option& option) {
  const std::span<Candidate> candidates = option.candidates.of(puzzle.candidates);
  Rank previous{.own_room = 0};
  const bool in_order = std::ranges::all_of(candidates, [&](const Candidate& candidate) {
    const Rank rank = RankOf(puzzle, candidate);
    return std::exchange(previous, rank) < rank;
  });
  if (in_order) return;

  std::vector<std::pair<Rank, Candidate>> ranked;
  ranked.reserve(candidates.size());
  for (const Candidate& candidate : candidates) ranked.emplace_back(RankOf(puzzle, candidate), candidate);
  std::ranges::sort(ranked, {}, &std::pair<Rank, Candidate>::first);
  std::ranges::transform(ranked, candidates.begin(), &std::pair<Rank, Candidate>::second);
}

}  // namespace berth::devices
