#include "model/devices/puzzle.h"

#include <algorithm>
#include <bit>

#include "model/devices/capacity.h"

namespace berth::devices {
namespace {

template <typename T>
uint32_t EndOf(const std::vector<T>& list) {
  return static_cast<uint32_t>(list.size());
}

}  // namespace

void Puzzle::Pose(const View& view, std::span<const Wanted> claims, const SearchOptions& search,
                  std::span<const Limit> limits) {
  const auto clear = [](auto&... lists) { (lists.clear(), ...); };
  clear(goals, options, candidates, slots, rules, meters, draws, picks);
  clear(values_, value_uses_, edition_meters_, capacity_families_, first_child_);
  limits_ = limits;
  withheld_ = search.withheld;
  aim = search.aim;
  families = 0;
  for (const Limit& limit : limits) meters.push_back({.room = limit.room, .size = limit.room, .family = families++});
  view.ForEachOffer([&](const Offer& offer) { slots.emplace_back().offer = offer; });
  for (uint32_t claim = 0; claim < claims.size(); ++claim) AddClaim(*claims[claim].demand, claim);
}

void Puzzle::AddClaim(const Demand& demand, uint32_t claim) {
  const uint32_t first_rule = EndOf(rules);
  for (const api::DeviceConstraint& constraint : demand.spec->constraints) AddRule(constraint, claim);

  const uint32_t first_goal = EndOf(goals);
  for (const Request& request : demand.requests) {
    Goal goal{.request = &request, .claim = claim, .options = {.begin = EndOf(options)}};
    for (const Ask& ask : request.asks) {
      AddOption(demand, {.ask = &ask, .claim = claim, .first_rule = first_rule});
      goal.risky = goal.risky || options.back().risky;
    }
    goal.options.end = EndOf(options);
    goals.push_back(goal);
  }
  for (uint32_t i = EndOf(goals); i > first_goal + 1; --i) {
    const Goal& next = goals[i - 1];
    goals[i - 2].least_after = next.least_after + std::ranges::min(next.options.of(options), {}, &Option::count).count;
  }
}

void Puzzle::AddRule(const api::DeviceConstraint& spec, uint32_t claim) {
  const uint32_t first = EndOf(values_);
  rules.push_back({.spec = &spec, .claim = claim, .first = first});
  values_.resize(first + slots.size());
  value_uses_.resize(first + slots.size());

  sorted_values_.clear();
  for (uint32_t i = 0; i < slots.size(); ++i) {
    sorted_values_.emplace_back(EncodedAttribute(*slots[i].offer.device, spec.attribute), i);
  }
  std::ranges::sort(sorted_values_);
  size_t run = 0;
  for (size_t i = 0; i < sorted_values_.size(); ++i) {
    if (sorted_values_[i].first != sorted_values_[run].first) run = i;
    values_[first + sorted_values_[i].second] = sorted_values_[run].second;
  }
}

void Puzzle::AddOption(const Demand& demand, Option option) {
  const Ask& ask = *option.ask;
  int64_t count = ask.all ? 0 : ask.least;
  option.candidates.begin = EndOf(candidates);
  // Kubernetes checks the constraints of All device by device, up to the first that it cannot have.
  Option checked = option;
  checked.candidates.end = option.candidates.begin;
  for (uint32_t i = 0; i < slots.size(); ++i) {
    const Hurdle hurdle = Screen(demand, ask, slots[i].offer, withheld_);
    option.tally.Add(hurdle);
    if (ask.all && hurdle != Hurdle::kUnreadable && BelongsToAll(ask, *slots[i].offer.device, hurdle)) ++count;
    if (hurdle == Hurdle::kCleared) {
      AddCandidate(ask, i);
      if (ask.all && count == option.tally.at(Hurdle::kCleared)) checked.candidates.end = EndOf(candidates);
    } else if (hurdle == Hurdle::kUnreadable && limits_.empty()) {
      FillSlot(i);
      candidates.push_back({.slot = i, .unreadable = true});
      option.risky = true;
    }
  }
  option.candidates.end = EndOf(candidates);
  option.count = static_cast<uint32_t>(std::clamp<int64_t>(count, 1, kNone));
  option.possible = option.tally.at(Hurdle::kCleared) >= option.count && option.count <= kMaxResults;
  if (ask.all) option.broken_rule = RuleBrokenByAll(checked);
  if (option.broken_rule != kNone) {
    option.possible = false;
    // Kubernetes gives up on the node, unless an earlier request holds one of the devices: then it tries the next
    // alternative. Only for the first request is it certain that none does.
    option.risky = limits_.empty() && goals.empty();
  }
  options.push_back(option);
}

void Puzzle::AddCandidate(const Ask& ask, uint32_t slot) {
  FillSlot(slot);
  const Device& device = *slots[slot].offer.device;
  Candidate candidate{.slot = slot, .draws = {.begin = EndOf(draws)}};
  const auto draw = [&](uint32_t meter, Quantity amount) {
    if (amount.positive()) draws.push_back({.amount = amount, .meter = meter});
  };
  if (device.model->shareable) {
    uint32_t meter = slots[slot].capacities.begin;
    for (const auto& [key, capacity] : device.model->capacity) {
      draw(meter++, ShareOf(key, capacity, ask.spec->capacity).value_or(Quantity()));
    }
  }
  for (uint32_t i = 0; i < limits_.size(); ++i) draw(i, CostOf(limits_[i], ask, device));
  candidate.draws.end = EndOf(draws);
  candidates.push_back(candidate);
}

void Puzzle::FillSlot(uint32_t index) {
  Slot& slot = slots[index];
  if (std::exchange(slot.candidate, true)) return;
  const Device& device = *slot.offer.device;
  slot.first_sibling = index;
  slot.shareable = device.model->shareable;
  if (slot.shareable) {
    slot.shared = device.usage->taken();
    slot.capacities.begin = EndOf(meters);
    for (const auto& [key, capacity] : device.model->capacity) {
      meters.push_back(
          {.room = RoomIn(*device.usage, key, capacity), .size = capacity.value, .family = FamilyOfCapacity(key)});
    }
    slot.capacities.end = EndOf(meters);
  }
  if (slot.offer.draws.empty()) return;

  const uint32_t first = FirstMeterOf(*slot.offer.edition);
  slot.counter_draws.begin = EndOf(draws);
  for (const CounterDraw& draw : slot.offer.draws) {
    draws.push_back({.amount = draw.amount, .meter = first + draw.counter});
  }
  slot.counter_draws.end = EndOf(draws);
  const Counter& counter = slot.offer.edition->Counters()[slot.offer.draws.front().counter];
  slot.parent = {.begin = first + counter.set_begin, .end = first + counter.set_end};
  first_child_.resize(meters.size(), kNone);
  uint32_t& first_child = first_child_[slot.parent.begin];
  if (first_child == kNone) first_child = index;
  slot.first_sibling = first_child;
}

uint32_t Puzzle::FirstMeterOf(Edition& edition) {
  for (const auto& [known, first] : edition_meters_) {
    if (known == &edition) return first;
  }
  const uint32_t first = edition_meters_.emplace_back(&edition, EndOf(meters)).second;
  const uint32_t first_family = families;
  for (const Counter& counter : edition.Counters()) {
    meters.push_back({.room = counter.room, .size = counter.size, .family = first_family + counter.family});
    families = std::max(families, meters.back().family + 1);
  }
  return first;
}

uint32_t Puzzle::FamilyOfCapacity(std::string_view key) {
  for (const auto& [known, family] : capacity_families_) {
    if (known == key) return family;
  }
  return capacity_families_.emplace_back(key, families++).second;
}

uint32_t Puzzle::RuleBrokenByAll(const Option& option) {
  uint32_t broken = kNone;
  for (const Candidate& candidate : option.candidates.of(candidates)) {
    if (broken == kNone) broken = RuleAgainst(option, candidate);
    CountValues(option, candidate.slot, +1);
  }
  for (const Candidate& candidate : option.candidates.of(candidates)) CountValues(option, candidate.slot, -1);
  return broken;
}

bool IsFree(const Option& option, const Slot& slot) {
  if (slot.shareable || slot.picks == 0) return true;
  return option.ask->spec->admin_access && slot.last_claim != option.claim;
}

bool Puzzle::Fits(const Option& option, const Candidate& candidate) const {
  const Slot& slot = slots[candidate.slot];
  const auto fits = [&](const Draw& draw) { return draw.amount <= meters[draw.meter].room; };
  return IsFree(option, slot) && std::ranges::all_of(candidate.draws.of(draws), fits) &&
         (!slot.draws_counters() || std::ranges::all_of(slot.counter_draws.of(draws), fits));
}

uint32_t Puzzle::RuleAgainst(const Option& option, const Candidate& candidate) const {
  for (uint32_t bits = option.ask->constraints; bits != 0; bits &= bits - 1) {
    const uint32_t index = option.first_rule + std::countr_zero(bits);
    const Rule& rule = rules[index];
    const uint32_t uses = value_uses_[rule.first + ValueOf(rule, candidate.slot)];
    if (uses != (rule.is_match() ? rule.picks : 0)) return index;
  }
  return kNone;
}

void Puzzle::Push(uint32_t option, const Candidate& candidate) {
  Slot& slot = slots[candidate.slot];
  picks.push_back({.option = option, .candidate = candidate, .previous_claim = slot.last_claim});
  DrawMeters(candidate, +1);
  CountValues(options[option], candidate.slot, +1);
  ++slot.picks;
  slot.last_claim = options[option].claim;
}

void Puzzle::Pop() {
  const Pick& pick = picks.back();
  Slot& slot = slots[pick.candidate.slot];
  slot.last_claim = pick.previous_claim;
  --slot.picks;
  CountValues(options[pick.option], pick.candidate.slot, -1);
  DrawMeters(pick.candidate, -1);
  picks.pop_back();
}

void Puzzle::CountValues(const Option& option, uint32_t slot, int sign) {
  for (uint32_t bits = option.ask->constraints; bits != 0; bits &= bits - 1) {
    Rule& rule = rules[option.first_rule + std::countr_zero(bits)];
    rule.picks += sign;
    value_uses_[rule.first + ValueOf(rule, slot)] += sign;
  }
}

void Puzzle::DrawMeters(const Candidate& candidate, int sign) {
  const Slot& slot = slots[candidate.slot];
  const auto apply = [&](const Draw& draw) { meters[draw.meter].room -= sign > 0 ? draw.amount : -draw.amount; };
  std::ranges::for_each(candidate.draws.of(draws), apply);
  if (slot.draws_counters()) std::ranges::for_each(slot.counter_draws.of(draws), apply);
}

}  // namespace berth::devices
