#include "model/devices/bounds.h"

#include <algorithm>
#include <array>
#include <functional>

namespace berth::devices {

std::optional<Obstacle> Bounds::Check(const Puzzle& puzzle, const Position& position) {
  puzzle_ = &puzzle;
  thinned_by_ = kNone;
  needs_.clear();
  live_.clear();
  for (uint32_t goal = position.goal; goal < puzzle.goals.size(); ++goal) {
    std::optional<Obstacle> obstacle;
    if (goal == position.goal && position.option != kNone) {
      const Option& option = puzzle.options[position.option];
      if (option.risky) break;
      needs_.push_back(NeedOf(option, position.next, position.left));
      obstacle = CheckNeeds(std::span(needs_).last(1));
    } else {
      if (puzzle.goals[goal].risky) break;
      obstacle = AddGoal(puzzle.goals[goal]);
    }
    if (obstacle) {
      obstacle->goal = goal;
      return obstacle;
    }
  }
  if (needs_.size() < 2) return std::nullopt;
  const std::optional<Obstacle> obstacle = CheckNeeds(needs_);
  return obstacle || position.option != kNone ? obstacle : CheckPairs();
}

// Counted with many small partitions, a parent seems roomy even if it holds only one of two large ones.
std::optional<Obstacle> Bounds::CheckPairs() {
  constexpr size_t kMostNeeds = 8;
  if (puzzle_->meters.empty() || needs_.size() > kMostNeeds) return std::nullopt;
  for (size_t i = 0; i < needs_.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (const auto kind = CheckSupply(std::array{needs_[j], needs_[i]})) return Obstacle{.kind = *kind};
    }
  }
  return std::nullopt;
}

Bounds::Need Bounds::NeedOf(const Option& option, uint32_t next, uint32_t count) {
  const auto begin = static_cast<uint32_t>(live_.size());
  for (; next < option.candidates.end; ++next) {
    const Candidate& candidate = puzzle_->candidates[next];
    ++work_;
    if (!puzzle_->Fits(option, candidate)) continue;
    if (const uint32_t rule = puzzle_->RuleAgainst(option, candidate); rule != kNone) {
      thinned_by_ = rule;
    } else {
      live_.push_back(candidate);
    }
  }
  return {.count = count,
          .live = {.begin = begin, .end = static_cast<uint32_t>(live_.size())},
          .first_rule = option.first_rule,
          .rules = option.ask->constraints,
          .admin = option.ask->spec->admin_access};
}

std::optional<Obstacle> Bounds::AddGoal(const Goal& goal) {
  std::optional<Need> merged;
  Obstacle last;
  for (const Option& option : goal.options.of(puzzle_->options)) {
    if (!option.possible) continue;
    const Need need = NeedOf(option, option.candidates.begin, option.count);
    if (const std::optional<Obstacle> obstacle = CheckNeeds(std::span(&need, 1))) {
      last = *obstacle;
      live_.resize(need.live.begin);
    } else if (merged) {
      merged->count = std::min(merged->count, need.count);
      merged->live.end = need.live.end;
      merged->rules &= need.rules;
      merged->admin = merged->admin || need.admin;
    } else {
      merged = need;
    }
  }
  if (!merged) return last;
  needs_.push_back(*merged);
  return std::nullopt;
}

std::optional<Obstacle> Bounds::CheckNeeds(Needs needs) {
  if (const std::optional<Obstacle::Kind> kind = CheckSupply(needs))
    return Obstacle{.kind = *kind, .rule = thinned_by_};
  std::vector<Need> covered;
  for (uint32_t index = 0; index < puzzle_->rules.size(); ++index) {
    const Rule& rule = puzzle_->rules[index];
    // Once a match rule has its value, only devices with that value are live.
    if (rule.is_match() && rule.picks > 0) continue;
    covered.clear();
    for (const Need& need : needs) {
      const uint32_t bit = index - need.first_rule;
      if (index >= need.first_rule && bit < kMaxConstraints && ((need.rules >> bit) & 1U) != 0) covered.push_back(need);
    }
    if (covered.empty() || (rule.is_match() ? SomeValueServes(covered, rule) : EnoughValues(covered, rule))) continue;
    return Obstacle{.rule = index};
  }
  return std::nullopt;
}

bool Bounds::SomeValueServes(Needs needs, const Rule& rule) {
  std::vector<int64_t> holders(puzzle_->slots.size());
  int64_t wanted = 0;
  for (const Need& need : needs) {
    wanted += need.count;
    work_ += need.live.size();
    for (const Candidate& candidate : need.live.of(live_)) ++holders[puzzle_->ValueOf(rule, candidate.slot)];
  }
  const size_t mark = live_.size();
  std::vector<Need> narrowed;
  for (uint32_t value = 0; value < holders.size(); ++value) {
    if (holders[value] < wanted) continue;
    narrowed.assign(needs.begin(), needs.end());
    for (Need& need : narrowed) {
      const Range all = std::exchange(need.live, {.begin = static_cast<uint32_t>(live_.size())});
      for (uint32_t i = all.begin; i < all.end; ++i) {
        const Candidate candidate = live_[i];
        if (puzzle_->ValueOf(rule, candidate.slot) == value) live_.push_back(candidate);
      }
      need.live.end = static_cast<uint32_t>(live_.size());
      work_ += all.size();
    }
    const bool serves = !CheckSupply(narrowed);
    live_.resize(mark);
    if (serves) return true;
  }
  return false;
}

bool Bounds::EnoughValues(Needs needs, const Rule& rule) {
  matching_.Reset(puzzle_->slots.size());
  for (const Need& need : needs) {
    matching_.AddTaker(need.count);
    work_ += need.live.size();
    for (const Candidate& candidate : need.live.of(live_)) {
      const uint32_t value = puzzle_->ValueOf(rule, candidate.slot);
      matching_.AddEdge(value);
      matching_.size_of(value) = 1;
    }
  }
  return matching_.Solve();
}

std::optional<Obstacle::Kind> Bounds::CheckSupply(Needs needs) {
  const auto live_with = [&](auto property) {
    return std::ranges::any_of(needs, [&](const Need& need) {
      return std::ranges::any_of(need.live.of(live_),
                                 [&](const Candidate& candidate) { return property(puzzle_->slots[candidate.slot]); });
    });
  };
  const auto shareable = [](const Slot& slot) { return slot.shareable; };
  if (!EnoughDevices(needs)) return live_with(shareable) ? Obstacle::Kind::kCapacity : Obstacle::Kind::kDevices;
  if (puzzle_->meters.empty()) return std::nullopt;
  const bool partitioned = live_with([](const Slot& slot) { return !slot.parent.empty(); });
  if (partitioned && !EnoughInParents(needs)) return Obstacle::Kind::kCounters;
  if (EnoughOnMeters(needs)) return std::nullopt;
  return partitioned ? Obstacle::Kind::kCounters : Obstacle::Kind::kCapacity;
}

bool Bounds::EnoughDevices(Needs needs) {
  matching_.Reset(puzzle_->slots.size());
  loads_.clear();
  for (const Need& need : needs) {
    matching_.AddTaker(need.count);
    work_ += need.live.size();
    for (const Candidate& candidate : need.live.of(live_)) {
      if (puzzle_->slots[candidate.slot].shareable) {
        matching_.AddEdge(candidate.slot);
        ++matching_.size_of(candidate.slot);
        for (const Draw& draw : candidate.draws.of(puzzle_->draws)) {
          loads_.push_back({.group = candidate.slot, .member = draw.meter, .amount = draw.amount});
        }
      } else if (need.admin) {
        matching_.AddEdge(Matching::kOpenBin);
      } else {
        matching_.AddEdge(candidate.slot);
        matching_.size_of(candidate.slot) = 1;
      }
    }
  }
  return SolveWithinMeters();
}

bool Bounds::EnoughInParents(Needs needs) {
  matching_.Reset(puzzle_->meters.size());
  loads_.clear();
  for (const Need& need : needs) {
    matching_.AddTaker(need.count);
    for (const Candidate& candidate : need.live.of(live_)) {
      const std::span<const Draw> draws = CounterDrawsOf(candidate, needs.size() == 1);
      const uint32_t parent = draws.empty() ? Matching::kOpenBin : puzzle_->slots[candidate.slot].parent.begin;
      matching_.AddEdge(parent);
      if (!draws.empty()) ++matching_.size_of(parent);
      for (const Draw& draw : draws) loads_.push_back({.group = parent, .member = draw.meter, .amount = draw.amount});
    }
  }
  return SolveWithinMeters();
}

// Each bin starts as large as its number of edges, and loads_ has what those draw, by bin and meter. The bin shrinks by
// the most edges that any one meter must turn away, even if it admits the smallest first.
bool Bounds::SolveWithinMeters() {
  work_ += std::ssize(loads_);
  std::ranges::sort(loads_);
  for (size_t i = 0; i < loads_.size();) {
    const uint32_t bin = loads_[i].group;
    int32_t most_refused = 0;
    while (i < loads_.size() && loads_[i].group == bin) {
      const uint32_t meter = loads_[i].member;
      Quantity room = puzzle_->meters[meter].room;
      int32_t refused = 0;
      for (; i < loads_.size() && loads_[i].group == bin && loads_[i].member == meter; ++i) {
        room -= loads_[i].amount;
        if (room < Quantity()) ++refused;
      }
      most_refused = std::max(most_refused, refused);
    }
    matching_.size_of(bin) -= most_refused;
  }
  return matching_.Solve();
}

bool Bounds::EnoughOnMeters(Needs needs) {
  family_room_.assign(puzzle_->families, Quantity());
  meter_counted_.assign(puzzle_->meters.size(), false);
  std::vector<Quantity> least_drawn(puzzle_->families);
  for (const Need& need : needs) {
    loads_.clear();
    for (const Candidate& candidate : need.live.of(live_)) AddFamilyLoads(candidate, needs.size() == 1);
    work_ += std::ssize(loads_);
    std::ranges::sort(loads_);
    for (auto begin = loads_.begin(); begin != loads_.end();) {
      const uint32_t family = begin->group;
      const auto end = std::find_if(begin, loads_.end(), [&](const Load& load) { return load.group != family; });
      // At best the request takes every candidate that spares the family, and then those that draw least.
      const int64_t sparing = int64_t{need.live.size()} - (end - begin);
      for (int64_t i = 0; i < need.count - sparing; ++i) least_drawn[family] += begin[i].amount;
      begin = end;
    }
  }
  return std::ranges::equal(least_drawn, family_room_, std::less_equal<>());
}

// Adds one load for each family that the candidate draws on, and the room on those meters to their families'.
void Bounds::AddFamilyLoads(const Candidate& candidate, bool alone) {
  const auto first = std::ssize(loads_);
  const auto add = [&](const Draw& draw) {
    const Meter& meter = puzzle_->meters[draw.meter];
    if (!meter_counted_[draw.meter]) family_room_[meter.family] += meter.room;
    meter_counted_[draw.meter] = true;
    const auto same = std::ranges::find(loads_.begin() + first, loads_.end(), meter.family, &Load::group);
    if (same == loads_.end()) {
      loads_.push_back({.group = meter.family, .amount = draw.amount});
    } else {
      same->amount += draw.amount;
    }
  };
  std::ranges::for_each(candidate.draws.of(puzzle_->draws), add);
  std::ranges::for_each(CounterDrawsOf(candidate, alone), add);
}

// What picking it is sure to draw from counters. Unless the request is counted alone, another may have drawn for a
// shareable device by then.
std::span<const Draw> Bounds::CounterDrawsOf(const Candidate& candidate, bool alone) const {
  const Slot& slot = puzzle_->slots[candidate.slot];
  if (!slot.draws_counters() || (slot.shareable && !alone)) return {};
  return slot.counter_draws.of(puzzle_->draws);
}

}  // namespace berth::devices
