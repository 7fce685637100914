#include "core/eviction/room_maker.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

#include "core/eviction/eviction_rules.h"
#include "core/placement/arrangement.h"
#include "core/placement/eligibility.h"
#include "core/placement/pod_placer.h"
#include "core/placement/scope.h"

namespace berth::core {

using workload::AmountOf;

RoomMaker::RoomMaker(Parts parts, Gang& gang) : parts_(parts), gang_(gang), promised_before_(gang.promised) {
  if (IsConfined(gang)) fenced_offers_.emplace();
  if (!gang.needs_admission() || parts.terms.quota == Terms::Quota::kIgnored) return;
  parts.ledger.SetAdmitted(gang, true);
  NoteGrowth(gang.min_resources);
}

Seater RoomMaker::seater() {
  return {.ledger = parts_.ledger,
          .terms = parts_.terms,
          .seat = [this](Pod& pod) { return Seat(pod); },
          .least_harmful = [this](size_t count, const SeatingWay& way) { return TakeLeastHarmful(count, way); },
          .within_reach = [this](const Pod& pod) -> const Bitset& { return WithinReach(pod); }};
}

bool RoomMaker::TakeLeastHarmful(size_t count, const SeatingWay& way) {
  constexpr int kMostCompared = 32;
  const auto take = [&](size_t index) {
    if (fenced_offers_) fenced_offers_.emplace();
    const bool seated = way(index);
    if (fenced_offers_) fenced_offers_.emplace();
    return seated;
  };
  std::optional<std::pair<Harm, size_t>> least;
  int compared = 0;
  for (size_t index = 0; index < count && compared < kMostCompared; ++index) {
    Vacancy::Attempt attempt(parts_.vacancy);
    if (!take(index)) continue;
    ++compared;
    const Harm harm = HarmSince(attempt.mark());
    if (least && harm >= least->first) continue;
    least.emplace(harm, index);
    if (harm != Harm() && index + 1 < count) continue;
    attempt.Keep();
    return true;
  }
  Vacancy::Attempt attempt(parts_.vacancy);
  if (!least || !take(least->second)) return false;
  attempt.Keep();
  return true;
}

Result<void, Refusal> RoomMaker::Seat(Pod& pod) {
  seated_.push_back(&pod);
  any_solo_ = any_solo_ || pod.solo;
  if (Result<void, Refusal> placed = PlacePod(parts_.ledger, pod, parts_.terms); !placed) {
    any_solo_ = any_solo_ || placed.error().personal;
    if (placed.error().kind != Refusal::Kind::kNoRoom ||
        (!SeatOnBestOffer(pod) && !SeatByLiftingAnywhere(pod, placed.error()))) {
      seated_.pop_back();
      return placed;
    }
  }
  if (anchor_.pod == nullptr && Anchors(pod)) anchor_ = {.pod = &pod, .node = pod.seat->node};
  any_pinned_ = any_pinned_ || pod.shape->key.pinned;
  NoteGrowth(pod.shape->key.requests);
  for (const Claim* claim : pod.claims) {
    if (claim->grant && claim->grant->unwritten) NoteGrowth(claim->grant->charges);
  }
  return {};
}

std::vector<Lead> RoomMaker::LeadsFor(const Pod& pod) {
  Survey(parts_.ledger, *pod.shape->key.siting, parts_.terms.exclusive_accelerators);
  return parts_.rules.LeadsFor(pod);
}

const Bitset& RoomMaker::WithinReach(const Pod& pod) {
  if (within_reach_.empty()) {
    std::set<std::pair<uint64_t, bool>> seen;
    for (const auto& [key, batch] : gang_.waiting) {
      if (!seen.emplace(key.shape, key.solo.empty()).second) continue;
      Bitset& nodes = within_reach_[key.shape];
      for (const Lead& lead : LeadsFor(**batch.pods.begin())) nodes.Set(lead.rank);
    }
  }
  return within_reach_.at(pod.shape->serial);
}

OfferHeap& RoomMaker::OffersFor(const Pod& pod) {
  std::map<uint64_t, OfferHeap>& heaps = (fenced_offers_ ? *fenced_offers_ : parts_.offers).by_shape;
  if (OfferHeap* known = Find(heaps, pod.shape->serial)) return *known;
  std::vector<Lead> leads;
  if (const std::optional<Bitset> fence = parts_.terms.FenceFor(*pod.shape)) {
    const Bitset& nodes = WithinReach(pod);
    for (size_t rank = fence->NextShared(nodes, 0); rank != Bitset::kEnd; rank = fence->NextShared(nodes, rank + 1)) {
      leads.push_back({.rank = rank});
    }
  } else {
    leads = LeadsFor(pod);
  }
  return heaps.try_emplace(pod.shape->serial, std::move(leads)).first->second;
}

bool RoomMaker::SeatOnBestOffer(Pod& pod) {
  OfferHeap& heap = OffersFor(pod);
  const Estimator estimator{
      .ledger = parts_.ledger, .rules = parts_.rules, .terms = parts_.terms, .pod = pod, .now = parts_.now};
  // A node that will not do for a solo pod may do for the next of its shape.
  std::vector<Offer> passed_over;
  bool seated = false;
  while (const Offer* best = seated ? nullptr : heap.Best(estimator)) {
    const Offer offer = *best;
    heap.Pop();
    const Offer* rival = offer.exact ? nullptr : heap.Best(estimator);
    Vacancy::Attempt attempt(parts_.vacancy);
    if (!SeatOn(pod, *offer.node)) {
      if (pod.solo) passed_over.push_back(offer);
      continue;
    }
    if (const Harm harm = HarmSince(attempt.mark()); rival != nullptr && harm > rival->harm) {
      heap.Push({.harm = harm, .node = offer.node, .exact = true});
      continue;
    }
    attempt.Keep();
    seated = true;
    if (const std::optional<Harm> next = estimator.HarmOn(*offer.node)) heap.Push({.harm = *next, .node = offer.node});
  }
  for (const Offer& offer : passed_over) heap.Push(offer);
  return seated;
}

Harm RoomMaker::HarmSince(size_t mark) const {
  Harm harm;
  const std::vector<Vacancy::Entry>& entries = parts_.vacancy.entries();
  for (size_t i = mark; i < entries.size(); ++i) {
    if (entries[i].victim()) harm += parts_.rules.HarmDone(entries[i]);
  }
  return harm;
}

RoomMaker::Want RoomMaker::WantOn(Pod& pod, Node& node) {
  Keys resources = LackingOn(pod, node);
  for (const ResourceId key : parts_.ledger.numa().Lacking(node, pod.shape->key, parts_.terms.horizon())) {
    if (std::ranges::count(resources, key) == 0) resources.push_back(key);
  }
  const int64_t least_stock = pod.solo ? 0 : pod.shape->key.siting->least_stock;
  if (least_stock > 0 && parts_.ledger.inventory().Stock(node.id).free < least_stock) {
    return {.resources = std::move(resources), .devices = true};
  }
  return {
      .resources = std::move(resources),
      .devices = !pod.claims.empty() && PodPlacer(parts_.ledger, pod, parts_.terms).DeviceObstacle(node).has_value()};
}

Keys RoomMaker::KeysOf(const Pod& pod, const Want& want) const {
  Keys keys = want.devices ? DeviceKeysThatCount(*gang_.queue, *pod.shape, parts_.ledger.names()) : Keys();
  keys.insert(keys.end(), want.resources.begin(), want.resources.end());
  return keys;
}

bool RoomMaker::TrySeat(Pod& pod, Node& node) {
  PodPlacer placer(parts_.ledger, pod, parts_.terms);
  Result<Slot, Obstacle> slot = placer.Fit(node);
  if (!slot) return false;
  placer.Take(*std::move(slot));
  return true;
}

// On failure the caller must undo what this lifted.
bool RoomMaker::SeatOn(Pod& pod, Node& node) {
  Vacancy& vacancy = parts_.vacancy;
  vacancy.LiftLeaving(node, parts_.now);
  const Keys short_of = KeysOf(pod, WantOn(pod, node));
  {
    Vacancy::Attempt attempt(vacancy);
    if (LiftUntilSeated(pod, node, short_of, true, nullptr)) {
      attempt.Keep();
      return true;
    }
    if (vacancy.entries().size() == attempt.mark()) return false;
  }
  // Victims that were of no use may have spent all that their queue can lose. Find those that are, and take only them.
  Unit needed;
  {
    const Vacancy::Attempt attempt(vacancy);
    if (!LiftUntilSeated(pod, node, short_of, false, nullptr)) return false;
    for (size_t i = attempt.mark(); i < vacancy.entries().size(); ++i) {
      if (vacancy.entries()[i].victim()) needed.push_back(vacancy.entries()[i].pod);
    }
  }
  return LiftUntilSeated(pod, node, short_of, true, &needed);
}

bool RoomMaker::LiftUntilSeated(Pod& pod, Node& node, const Keys& short_of, bool counted, const Unit* only) {
  const size_t mark = parts_.vacancy.entries().size();
  std::vector<Candidate> candidates = CandidatesOn(
      parts_.rules, node, [&](const Pod& other) { return only == nullptr || std::ranges::count(*only, &other) > 0; });
  for (Want want = WantOn(pod, node); !want.resources.empty() || want.devices || !TrySeat(pod, node);
       want = WantOn(pod, node)) {
    // With resources and devices to spare, it is a neighbour or a volume that is in the way.
    const auto useful = [&](const Candidate& each) {
      if (!each.pod->seat) return false;
      if (want.resources.empty() && !want.devices) return true;
      return (want.devices && HoldsDevices(*each.pod)) ||
             std::ranges::any_of(want.resources, [&](ResourceId key) { return Holds(*each.pod, key); });
    };
    Pod* lifted = nullptr;
    while (lifted == nullptr) {
      const auto next = std::ranges::find_if(candidates, useful);
      if (next == candidates.end()) return false;
      if (parts_.rules.Lift(*next->pod, short_of, counted)) lifted = next->pod;
      candidates.erase(next);
    }
    if (parts_.rules.whole_gangs() && lifted->gang->live > 0) Rerank(parts_.rules, *lifted->gang, candidates);
  }
  if (parts_.vacancy.entries().size() > mark + 1) Spare(mark, false);
  return true;
}

// For what no one node's pods can give: devices of a pool that spans nodes, or a zone free of some other pod.
bool RoomMaker::SeatByLiftingAnywhere(Pod& pod, const Refusal& refusal) {
  const bool pooled = !pod.claims.empty() && parts_.ledger.inventory().HasSharedPools();
  if (!pooled && !refusal.personal && !pod.solo) return false;
  Vacancy::Attempt attempt(parts_.vacancy);
  for (Node* node : parts_.ledger.nodes()) parts_.vacancy.LiftLeaving(*node, parts_.now);
  const Keys short_of = KeysOf(pod, {.devices = pooled});
  const std::vector<Candidate> candidates = CandidatesAnywhere(parts_.ledger, parts_.rules, [&](const Pod& other) {
    return refusal.personal || pod.solo || HoldsDevices(other);
  });
  for (size_t next = 0, step = 1; !PlacePod(parts_.ledger, pod, parts_.terms); step *= 2) {
    if (next == candidates.size()) return false;
    for (const size_t end = std::min(candidates.size(), next + step); next < end; ++next) {
      if (candidates[next].pod->seat) parts_.rules.Lift(*candidates[next].pod, short_of, true);
    }
  }
  Spare(attempt.mark(), false);
  attempt.Keep();
  return true;
}

void RoomMaker::NoteGrowth(const Amounts& amounts) {
  for (const auto& [key, value] : amounts) {
    if (std::ranges::count(grown_, key) == 0) grown_.push_back(key);
  }
}

std::optional<Limit> RoomMaker::Overrun() const {
  if (parts_.terms.quota == Terms::Quota::kIgnored) return std::nullopt;
  const Asker asker{.queue = gang_.queue, .pinned = any_pinned_};
  for (const ResourceId key : grown_) {
    const bool beyond_promise =
        !AmountOf(promised_before_, key).positive() || gang_.used[key] > AmountOf(gang_.min_resources, key);
    if (const std::optional<Limit> limit = parts_.ledger.queues().Excess(asker, key, beyond_promise)) return limit;
  }
  for (const ResourceId key : held_to_deserved_) {
    if (!WithinDeserved(*gang_.queue, key, Quantity())) return Limit{.queue = gang_.queue, .key = key};
  }
  return std::nullopt;
}

bool RoomMaker::Relieve() {
  while (const std::optional<Limit> limit = Overrun()) {
    if (limit->kind == Limit::Kind::kPinned) return false;
    const auto [entry, added] =
        relief_.try_emplace({limit->queue->id, limit->key}, parts_.rules, *limit->queue, limit->key);
    if (!entry->second.LiftNext()) return false;
  }
  return true;
}

Keys RoomMaker::Relieved() const {
  Keys keys;
  for (const auto& [bound, relief] : relief_) keys.push_back(bound.second);
  return keys;
}

bool RoomMaker::Blocks(const Vacancy::Entry& entry) const {
  const Node& node = *entry.seat.node;
  if (entry.devices > 0) {
    const devices::NodeStock stock = parts_.ledger.inventory().Stock(node.id);
    if (stock.whole_only && stock.total > 0 && stock.free < entry.devices * 1000) return true;
  }
  for (const auto& [key, value] : entry.pod->shape->key.requests) {
    if (value <= node.Free(key)) continue;
    const auto needs_it = [&, wanted = key](const Pod* pod) {
      return IsSeatedHere(*pod) && node.Supplies(*pod->shape, wanted) &&
             AmountOf(pod->shape->key.requests, wanted).positive();
    };
    if (std::ranges::any_of(node.pods, needs_it)) return true;
  }
  return entry.seat.numa && std::ranges::any_of(node.pods, [&](const Pod* pod) {
           return IsSeatedHere(*pod) &&
                  !parts_.ledger.numa().Overbooked(*pod, entry.seat.numa.get(), parts_.terms.horizon()).empty();
         });
}

bool RoomMaker::NeighboursAgree() {
  Ledger& ledger = parts_.ledger;
  // In the order in which they were seated, since that is how spread and affinity were judged.
  const Trial trial(ledger);
  std::vector<std::pair<Pod*, core::Seat>> seats;
  for (Pod* pod : seated_) {
    if (pod->seat) seats.emplace_back(pod, ledger.UnseatPod(*pod));
  }
  return std::ranges::all_of(seats, [&](auto& entry) {
    auto& [pod, seat] = entry;
    const NodeId node = seat.node->id;
    if (!ledger.neighbours().Prepare(pod->object).Refusal(node).empty() || !ledger.volumes().Fit(pod->object, node)) {
      return false;
    }
    ledger.SeatPod(*pod, std::move(seat));
    return true;
  });
}

// The devices that its pods on the node were given may not be the only ones that would do.
bool RoomMaker::TakeOtherDevices(Node& node) {
  Unit pods;
  std::ranges::copy_if(node.pods, std::back_inserter(pods),
                       [&](const Pod* pod) { return IsSeatedHere(*pod) && !pod->claims.empty(); });
  for (Pod* pod : pods) Withdraw(parts_.ledger, *pod);
  return std::ranges::all_of(pods, [&](Pod* pod) { return TrySeat(*pod, node); });
}

// Within a trial, which must be undone if it is not.
bool RoomMaker::Harmless(const Vacancy::Entry& entry) {
  const auto overbooked = [&] {
    return std::ranges::any_of(entry.pod->claims, [&](const Claim* claim) {
      return claim->grant && parts_.ledger.inventory().Overbooked(*claim->grant->allocation);
    });
  };
  if (overbooked() && (!TakeOtherDevices(*entry.seat.node) || overbooked())) return false;
  return (!any_solo_ && entry.pod->object.spec.neighbour_rules.anti_affinity.empty()) || NeighboursAgree();
}

void RoomMaker::Spare(size_t from, bool with_quota) {
  parts_.vacancy.Spare(
      from, {.blocks = [&](const Vacancy::Entry& entry) { return Blocks(entry); },
             .harmless = [&](const Vacancy::Entry& entry) { return Harmless(entry) && !(with_quota && Overrun()); },
             .whole_gangs = parts_.rules.whole_gangs()});
}

bool RoomMaker::SpareAll() {
  Spare(0, true);
  return !any_solo_ || NeighboursAgree();
}

}  // namespace berth::core
