#include "model/devices/connection.h"

#include <algorithm>
#include <span>
#include <utility>

#include "model/devices/order.h"
#include "model/devices/symmetry.h"

namespace berth::devices {
namespace {

// Enough for any four of eight GPUs with any four of eight NICs.
constexpr int64_t kMostConnectionSteps = 25'000;
// Pricing this many pairs of picks takes about as long as a step.
constexpr int64_t kPairsPerStep = 64;

// Each outweighs any number of the next.
constexpr int64_t kIslandLink = int64_t{1} << 40;
constexpr int64_t kRootLink = int64_t{1} << 20;
constexpr int64_t kNumaLink = 1;

bool Shared(uint32_t a, uint32_t b) { return a != 0 && a == b; }

bool OnOneIsland(const Slot& a, const Slot& b) {
  const Device& first = *a.offer.device;
  const Device& second = *b.offer.device;
  return Shared(first.location.island, second.location.island) && first.model->driver == second.model->driver;
}

int64_t Closeness(const Slot& a, const Slot& b) {
  const Location& first = a.offer.device->location;
  const Location& second = b.offer.device->location;
  return (Shared(first.pcie_root, second.pcie_root) ? kRootLink : 0) +
         (Shared(first.numa_node, second.numa_node) ? kNumaLink : 0);
}

// Whether it could still be part of another pod's set. Partitions overlap, so that counting them would tell nothing.
bool IsUntouched(const Slot& slot) { return !slot.offer.device->usage->taken() && slot.offer.draws.empty(); }

}  // namespace

bool Connector::HasChoice() const {
  const Puzzle& puzzle = *puzzle_;
  return std::ranges::any_of(puzzle.picks, [&](const Pick& pick) {
    const Option& option = puzzle.options[pick.option];
    const Location& picked = puzzle.slots[pick.candidate.slot].offer.device->location;
    return option.candidates.size() > option.count &&
           std::ranges::any_of(option.candidates.of(puzzle.candidates), [&](const Candidate& candidate) {
             return puzzle.slots[candidate.slot].offer.device->location != picked;
           });
  });
}

void Connector::PriceCandidates(uint32_t option) {
  Puzzle& puzzle = *puzzle_;
  OrderCandidates(puzzle, puzzle.options[option]);
  const Candidate* previous = nullptr;
  int64_t tier = 0;
  for (const Candidate& candidate : puzzle.options[option].candidates.of(puzzle.candidates)) {
    if (previous != nullptr && !PackAlike(puzzle, *previous, candidate)) ++tier;
    previous = &candidate;
    const Slot& slot = puzzle.slots[candidate.slot];
    const Model& model = *slot.offer.device->model;
    Cost& cost = own_costs_[candidate.slot];
    cost = {.waits_to_bind = model.binding_conditions.empty() ? 0 : 1, .tiers = tier};
    if (!IsUntouched(slot)) continue;
    for (const Slot& other : puzzle.slots) {
      if (&other == &slot || !IsUntouched(other)) continue;
      const bool own_kind = other.offer.device->model->driver == model.driver;
      (own_kind ? cost.links_to_own_kind : cost.links_to_others) +=
          (OnOneIsland(slot, other) ? kIslandLink : 0) + Closeness(slot, other);
    }
  }
}

Connector::Cost Connector::PriceOfPicks() const {
  const Puzzle& puzzle = *puzzle_;
  const std::vector<Pick>& picks = puzzle.picks;
  Cost cost;
  for (size_t i = 0; i < picks.size(); ++i) {
    const Slot& slot = puzzle.slots[picks[i].candidate.slot];
    const Cost& own = own_costs_[picks[i].candidate.slot];
    cost.waits_to_bind += own.waits_to_bind;
    cost.tiers += own.tiers;
    cost.links_to_own_kind += own.links_to_own_kind;
    cost.links_to_others += own.links_to_others;
    int64_t nearest = 0;
    for (size_t j = 0; j < picks.size(); ++j) {
      const Slot& other = puzzle.slots[picks[j].candidate.slot];
      if (j < i && OnOneIsland(slot, other)) --cost.island_pairs;
      if (picks[j].option != picks[i].option) {
        nearest = std::max(nearest, Closeness(slot, other));
      } else if (j < i) {
        // Partitions of one parent are closer still.
        cost.close_pairs -= Closeness(slot, other) + (slot.first_sibling == other.first_sibling ? kIslandLink : 0);
      }
      const bool ends_request = j + 1 == picks.size() || picks[j + 1].option != picks[j].option;
      if (ends_request) cost.beside -= std::exchange(nearest, 0);
    }
  }
  return cost;
}

bool Connector::MayPick(const Option& option, const Candidate& candidate) const {
  return !candidate.unreadable && puzzle_->Fits(option, candidate) && puzzle_->RuleAgainst(option, candidate) == kNone;
}

void Connector::KeepIfBetter() {
  steps_left_ -= std::ssize(best_) * std::ssize(best_) / kPairsPerStep;
  if (const Cost cost = PriceOfPicks(); cost < best_cost_) {
    best_cost_ = cost;
    best_ = puzzle_->picks;
  }
}

void Connector::PopAll() {
  while (!puzzle_->picks.empty()) puzzle_->Pop();
}

// `next` is the first candidate that the option at this depth may still take.
void Connector::Extend(size_t depth, uint32_t next) {
  if (depth == best_.size()) return KeepIfBetter();
  Puzzle& puzzle = *puzzle_;
  const uint32_t index = best_[depth].option;
  const Option& option = puzzle.options[index];
  if (depth == 0 || best_[depth - 1].option != index) next = option.candidates.begin;
  const auto needed = std::ranges::count(std::span(best_).subspan(depth), index, &Pick::option);
  for (; next + needed <= option.candidates.end && steps_left_ > 0; ++next) {
    const Candidate& candidate = puzzle.candidates[next];
    if (RepeatsTwin(puzzle, puzzle.slots[candidate.slot]) || !MayPick(option, candidate)) continue;
    --steps_left_;
    puzzle.Push(index, candidate);
    Extend(depth + 1, next + 1);
    puzzle.Pop();
  }
}

void Connector::TryExchanges(size_t pick) {
  Puzzle& puzzle = *puzzle_;
  const uint32_t index = best_[pick].option;
  for (const Candidate& other : puzzle.options[index].candidates.of(puzzle.candidates)) {
    const auto has_it = [&](const Pick& each) { return each.option == index && each.candidate.slot == other.slot; };
    if (std::ranges::any_of(best_, has_it)) continue;
    for (size_t i = 0; i < best_.size(); ++i) {
      const Candidate& candidate = i == pick ? other : best_[i].candidate;
      if (!MayPick(puzzle.options[best_[i].option], candidate)) break;
      puzzle.Push(best_[i].option, candidate);
    }
    if (puzzle.picks.size() == best_.size()) KeepIfBetter();
    PopAll();
  }
}

void Connector::Improve(Puzzle& puzzle) {
  puzzle_ = &puzzle;
  if (!HasChoice()) return;
  const auto push_best = [&] {
    for (const Pick& pick : best_) puzzle.Push(pick.option, pick.candidate);
  };
  best_ = puzzle.picks;
  PopAll();
  own_costs_.assign(puzzle.slots.size(), {});
  for (size_t i = 0; i < best_.size(); i += puzzle.options[best_[i].option].count) PriceCandidates(best_[i].option);
  if (best_.size() > 1) {
    FindTwins(puzzle, Likeness::kAndLocation);
  } else {
    for (Slot& slot : puzzle.slots) slot.twin = kNone;
  }
  push_best();
  best_cost_ = PriceOfPicks();
  PopAll();
  steps_left_ = kMostConnectionSteps;
  Extend(0, 0);
  for (size_t pick = 0; steps_left_ <= 0 && pick < best_.size(); ++pick) TryExchanges(pick);
  push_best();
}

}  // namespace berth::devices
