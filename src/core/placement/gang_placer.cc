#include "core/placement/gang_placer.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "core/placement/arrangement.h"
#include "core/placement/pod_placer.h"
#include "core/placement/scope.h"
#include "core/placement/selection.h"

namespace berth::core {
namespace {

size_t PodsIn(const std::vector<Unit>& units) {
  size_t count = 0;
  for (const Unit& unit : units) count += unit.size();
  return count;
}

// With pods to spare, the first by name are the ones to start. Otherwise the largest pack best if they go first.
std::vector<Unit> UnitsForMinimum(const Gang& gang) {
  const int64_t needed = gang.spec.sub_groups.empty() ? gang.tally.MostNeeded(gang.spec) : INT64_MAX;
  std::vector<Unit> units = WaitingUnits(gang, UnitOrder::kByName, needed);
  if (gang.waiting.size() > 1 && std::cmp_less_equal(PodsIn(units), needed) && gang.spec.sub_groups.empty()) {
    units = WaitingUnits(gang, UnitOrder::kLargestFirst, needed);
  }
  return units;
}

bool HasAffinity(const Pod* pod) {
  const api::NeighbourRules& rules = pod->object.spec.neighbour_rules;
  return !rules.affinity.empty() || !rules.spread.empty();
}

Result<void, Refusal> AssumeInSubgroup(const Placer& placer, const Unit& unit) {
  if (unit.front()->position.policy < 0) return placer.place(*unit.front());
  return ConfineSubgroup(
      placer, unit, [&] { return placer.Atomically([&] { return AssumeUnit(placer.ledger, unit, placer.place); }); });
}

Result<Unit, Refusal> AssumeInOrder(const Placer& placer, Gang& gang, const std::vector<Unit>& units) {
  Trial trial(placer.ledger);
  Unit assigned;
  std::optional<Refusal> first_refusal;
  std::set<uint64_t> refused_shapes;
  // Until another pod is placed.
  std::set<uint64_t> refused_for_now;
  // One pod's affinity may be met by a later one.
  bool repeat = false;
  auto to_spare = static_cast<int64_t>(PodsIn(units)) - (gang.spec.min_member - gang.tally.total());
  const auto take = [&](const Unit& unit) {
    const Pod& first = *unit.front();
    const bool alike = unit.size() == 1 && !first.solo && SubgroupTopology(first) == nullptr;
    const uint64_t shape = first.shape->serial;
    if ((to_spare < 0 && !repeat) || (alike && (refused_shapes.contains(shape) || refused_for_now.contains(shape))))
      return false;
    Result<void, Refusal> result = AssumeInSubgroup(placer, unit);
    if (result) {
      assigned.insert(assigned.end(), unit.begin(), unit.end());
      refused_for_now.clear();
      return true;
    }
    const bool personal = result.error().personal;
    if (const NeighbourProfile* profile = first.shape->key.neighbours.get();
        alike && (!personal || profile != nullptr)) {
      (personal && profile->gains_from_arrivals() ? refused_for_now : refused_shapes).insert(shape);
    }
    repeat = repeat || (personal && std::ranges::any_of(unit, HasAffinity));
    if (gang.spec.min_task_member.empty() && gang.spec.sub_groups.empty()) --to_spare;
    if (!first_refusal) first_refusal = std::move(result.error());
    first_refusal->personal = first_refusal->personal || personal;
    return false;
  };
  OfferUnits(units, gang.tally, gang.spec, take, repeat);
  if (gang.whole()) {
    trial.Keep();
    return assigned;
  }
  Refusal refusal = first_refusal.value_or(Refusal{.kind = Refusal::Kind::kIncomplete, .message = "too few pods wait"});
  if (refusal.kind == Refusal::Kind::kNoRoom && !refusal.limit && !refusal.message.empty()) {
    refusal.message = gang.tally.total() == 0 && gang.spec.min_member == 1
                          ? fmt::format("no node fits ({})", refusal.message)
                          : fmt::format("only {} fit ({})", gang.tally.DescribeShortfall(gang.spec), refusal.message);
  }
  return std::unexpected(std::move(refusal));
}

// Within the fences of the terms.
Result<Unit, Refusal> PlaceMinimumHere(Ledger& ledger, Gang& gang, const Terms& terms) {
  Terms current = terms;
  const Placer placer{.ledger = ledger, .terms = current, .place = [&](Pod& pod) {
                        Result<void, Refusal> result = PlacePod(ledger, pod, current);
                        // Only the first refusal is shown.
                        if (!result) current.explain = false;
                        return result;
                      }};
  Result<Unit, Refusal> placed = AssumeInOrder(placer, gang, UnitsForMinimum(gang));
  if (!placed && placed.error().limit && ledger.names().IsDevice(placed.error().limit->key)) {
    // The first members may have taken dear devices, or large alternatives, and left the others no quota.
    const PlaceOne evenly = [&](Pod& pod) {
      Terms thrifty = current;
      thrifty.quota_parts = std::max(1, gang.spec.min_member - gang.tally.total());
      return PlacePod(ledger, pod, thrifty);
    };
    const Placer sparing{.ledger = ledger, .terms = current, .place = evenly};
    if (Result<Unit, Refusal> again = AssumeInOrder(sparing, gang, UnitsForMinimum(gang))) return again;
  }
  const bool could_differ =
      !placed && (gang.waiting.size() > 1 || placed.error().personal) &&
      (placed.error().kind == Refusal::Kind::kNoRoom || placed.error().kind == Refusal::Kind::kQuota);
  if (!could_differ) return placed;

  const std::vector<Unit> smallest = WaitingUnits(gang, UnitOrder::kSmallestFirst, INT64_MAX);
  if (Result<Unit, Refusal> again = AssumeInOrder(placer, gang, smallest)) return again;
  Selection selection = SelectMinimum(gang, smallest);
  if (placed.error().limit || selection.pods.size() < 2 || !selection.tally.Met(gang.spec)) return placed;
  // The search knows nothing of subgroups.
  if (std::ranges::any_of(gang.spec.sub_groups, Binds, &api::SubGroupPolicy::topology)) return placed;
  switch (Arrange(ledger, selection.pods, current)) {
    case Arrangement::kFound:
      return std::move(selection.pods);
    case Arrangement::kNone:
      break;
    case Arrangement::kOutOfBudget:
      placed.error().kind = Refusal::Kind::kSearchBudget;
      placed.error().message = fmt::format(
          "the search for a way to arrange the job's unlike pods ran out of its budget, so whether they fit is not "
          "known; at the first try, {}",
          placed.error().message);
  }
  return placed;
}

}  // namespace

Result<void, Refusal> AssumeUnit(Ledger& ledger, const Unit& unit, const PlaceOne& place) {
  if (unit.size() == 1) return place(*unit.front());
  Trial trial(ledger);
  for (Pod* pod : unit) {
    if (Result<void, Refusal> result = place(*pod); !result) return result;
  }
  trial.Keep();
  return {};
}

Placer PlainPlacer(Ledger& ledger, Terms& terms) {
  return {.ledger = ledger, .terms = terms, .place = [&](Pod& pod) { return PlacePod(ledger, pod, terms); }};
}

Result<void, Refusal> AssumeElastic(const Placer& placer, const Unit& unit) {
  return ConfineElastic(placer, unit, [&] { return AssumeInSubgroup(placer, unit); });
}

Result<Unit, Refusal> AssumeMinimum(const Placer& placer, Gang& gang) {
  return ConfineMinimum(placer, gang, [&] { return AssumeInOrder(placer, gang, UnitsForMinimum(gang)); });
}

Result<Unit, Refusal> PlaceMinimum(Ledger& ledger, Gang& gang, const Terms& terms) {
  if (!IsConfined(gang)) return PlaceMinimumHere(ledger, gang, terms);
  Terms fenced = terms;
  return ConfineMinimum(PlainPlacer(ledger, fenced), gang, [&] { return PlaceMinimumHere(ledger, gang, fenced); });
}

}  // namespace berth::core
