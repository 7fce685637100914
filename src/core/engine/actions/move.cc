#include "core/engine/actions/move.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <tuple>
#include <utility>

#include "core/eviction/displacement.h"
#include "core/placement/gang_placer.h"
#include "core/placement/selection.h"

namespace berth::core {
namespace {

// A gang that has been moved stays for this long, so that moves end.
constexpr Duration kRestAfterMove = std::chrono::hours(1);

bool HasPlaceableClaims(const Pod* pod) {
  return std::ranges::all_of(pod->claims, [&](const Claim* claim) {
    return claim == pod->extended ? !claim->allocation : claim->object && claim->demand;
  });
}

}  // namespace

bool IsMovable(const Pod& pod) { return pod.traits.movable.value_or(pod.gang->queue->movable); }

Unit Mover::Candidates(const GangInfo& claimant) const {
  Ledger& ledger = context_.ledger;
  // A gang much larger than the claimant would lose more than the claimant gains.
  constexpr int64_t kTimesLarger = 4;
  const int64_t most_gpus = std::max<int64_t>(8000, kTimesLarger * claimant.filing.equals->ask.gpus);
  Unit pods;
  for (const Queue& queue : ledger.queues().queues()) {
    if (queue.suspect || !(as_if_agreed_ || queue.movable || context_.cache.pods().any_movable())) continue;
    ledger.Spend(std::ssize(ledger.RunningIn(queue)));
    for (Pod* pod : ledger.RunningIn(queue)) {
      const GangInfo& gang = GangInfo::Of(*pod->gang);
      if (!(as_if_agreed_ || IsMovable(*pod)) || &gang == &claimant || gang.obstacle || pod->traits.daemon) continue;
      // Its replacement must be able to start: in a queue that takes it, and on a node with enough free.
      if (gang.tenancy.closed_to_it != nullptr || !queue.children.empty() || !ledger.OwnedBy(*pod).empty()) continue;
      if (ledger.index().WithAccelerators(pod->accelerators()).Next(0) == Bitset::kEnd) continue;
      if (gang.gpus > most_gpus) continue;
      if (gang.evictions.moved == 0 || pod->started + kRestAfterMove <= context_.now) pods.push_back(pod);
    }
  }
  return pods;
}

bool Mover::PlaceAgain(GangInfo& gang, const Unit& pods, Terms terms) {
  Ask ask{.limit = pods.front()->shape->key.run_limit};
  for (const Pod* pod : pods) workload::AddTo(ask.amounts, pod->shape->key.nominal);
  terms.booked = context_.StartTerms(gang, ask).booked;
  terms.relieved = gang.queue;
  std::map<Batch::Key, Batch> waiting;
  for (Pod* pod : pods) waiting[BatchKeyOf(*pod)].pods.insert(pod);
  std::swap(gang.waiting, waiting);
  Trial trial(context_.ledger);
  const bool placed = PlaceMinimum(context_.ledger, gang, terms) && std::ranges::all_of(pods, [&](Pod* pod) {
                        return pod->assignment || AssumeElastic(PlainPlacer(context_.ledger, terms), {pod});
                      });
  std::swap(gang.waiting, waiting);
  if (!placed) return false;
  trial.Keep();
  for (const Pod* pod : pods) new_places_[&gang].push_back(Seat::Of(*pod));
  return true;
}

// The victims stand for their replacements, with the shapes that those will have.
bool Mover::Rehouse(const Unit& victims, const Terms& terms, const std::function<bool()>& within_bounds) {
  new_places_.clear();
  std::map<GangInfo*, Unit, GangsByKey> by_gang;
  for (Pod* pod : victims) by_gang[&GangInfo::Of(*pod->gang)].push_back(pod);
  std::vector<std::pair<GangInfo*, Unit>> largest_first(by_gang.begin(), by_gang.end());
  std::ranges::stable_sort(largest_first, std::greater(),
                           [](const auto& entry) { return SizeOf(*entry.second.front()); });

  std::vector<std::tuple<Pod*, std::shared_ptr<const Shape>, bool>> before;
  bool housed = true;
  {
    const Trial trial(context_.ledger);
    for (const auto& [gang, pods] : largest_first) {
      const bool placeable = std::ranges::all_of(pods, HasPlaceableClaims);
      for (Pod* pod : placeable ? pods : Unit()) {
        before.emplace_back(pod, pod->shape, pod->solo);
        pod->shape = context_.cache.pods().Placeable(*pod, pod->shape->key);
      }
      if (placeable && PlaceAgain(*gang, pods, terms)) continue;
      housed = false;
      stuck_.insert(gang);
      if (pods.size() == 1) least_stuck_ = std::min(least_stuck_, pods.front()->accelerators());
    }
    housed = housed && within_bounds();
  }
  for (auto& [pod, shape, solo] : before) {
    pod->shape = std::move(shape);
    pod->solo = solo;
  }
  return housed;
}

std::optional<RoomPlan> Mover::Plan(GangInfo& gang, const Terms& terms) {
  constexpr int kMostDrafts = 8;
  Terms for_victims = terms;
  for_victims.state = State::kNominated;
  for_victims.quota = Terms::Quota::kDeferred;
  for_victims.strategy = Strategy::kBestFit;
  for_victims.explain = false;
  Displacement move{.pods = Candidates(gang),
                    .rehouse = [&](const Unit& victims, const std::function<bool()>& within_bounds) {
                      return Rehouse(victims, for_victims, within_bounds);
                    }};
  for (int drafts = 1; drafts <= kMostDrafts && !move.pods.empty(); ++drafts) {
    if (auto plan = Displace(context_.ledger, context_.budgets, gang, terms, context_.now, move)) return plan;
    // After a few drafts, pods as large as one that found no place are taken to find none either.
    const auto stuck = [&](const Pod* pod) {
      return stuck_.contains(pod->gang) ||
             (drafts >= kMostDrafts / 2 && least_stuck_ > 0 && pod->accelerators() >= least_stuck_);
    };
    if (std::erase_if(move.pods, stuck) == 0) break;
  }
  return std::nullopt;
}

void Mover::KeepNewPlaces() {
  const Policy& policy = context_.policy;
  for (auto& [gang, seats] : new_places_) {
    Duration to_stop{};
    for (const Pod* pod : gang->members)
      to_stop = std::max(to_stop, pod->traits.notice + pod->object.spec.grace_period);
    if (policy.max_reclaim_delay) to_stop = std::min(to_stop, 2 * *policy.max_reclaim_delay);
    context_.cache.keeps().Open(*gang, std::move(seats), context_.now + to_stop + policy.broken_gang_timeout);
  }
}

std::set<std::string> Mover::Destinations(Gang& gang) const {
  std::set<std::string> names;
  for (const Seat& seat : new_places_.at(&GangInfo::Of(gang)))
    names.insert(context_.ledger.FindNode(seat.node)->name());
  return names;
}

}  // namespace berth::core
