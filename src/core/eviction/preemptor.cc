#include "core/eviction/preemptor.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

#include "core/eviction/eviction_rules.h"
#include "core/placement/arrangement.h"
#include "core/placement/eligibility.h"
#include "core/placement/pod_placer.h"
#include "core/placement/scope.h"
#include "core/placement/selection.h"

namespace berth::core {

using workload::AmountOf;

Preemptor::Preemptor(Parts parts, Gang& gang) : parts_(parts), gang_(gang), promised_before_(gang.promised) {
  if (IsConfined(gang)) fenced_offers_.emplace();
  if (!gang.needs_admission() || parts.terms.quota == Terms::Quota::kIgnored) return;
  parts.ledger.SetAdmitted(gang, true);
  NoteGrowth(gang.min_resources);
}

Placer Preemptor::placer() {
  return {.ledger = parts_.ledger,
          .terms = parts_.terms,
          .place = [this](Pod& pod) { return Assume(pod); },
          .cheapest = [this](size_t count, const PlacingWay& way) { return TakeCheapest(count, way); },
          .within_reach = [this](const Pod& pod) -> const Bitset& { return WithinReach(pod); }};
}

bool Preemptor::TakeCheapest(size_t count, const PlacingWay& way) {
  constexpr int kMostCompared = 32;
  const auto take = [&](size_t index) {
    if (fenced_offers_) fenced_offers_.emplace();
    const bool assigned = way(index);
    if (fenced_offers_) fenced_offers_.emplace();
    return assigned;
  };
  std::optional<std::pair<Cost, size_t>> least;
  int compared = 0;
  for (size_t index = 0; index < count && compared < kMostCompared; ++index) {
    Vacancy::Attempt attempt(parts_.vacancy);
    if (!take(index)) continue;
    ++compared;
    const Cost cost = CostSince(attempt.mark());
    if (least && cost >= least->first) continue;
    least.emplace(cost, index);
    if (cost != Cost() && index + 1 < count) continue;
    attempt.Keep();
    return true;
  }
  Vacancy::Attempt attempt(parts_.vacancy);
  if (!least || !take(least->second)) return false;
  attempt.Keep();
  return true;
}

Result<void, Refusal> Preemptor::Assume(Pod& pod) {
  assigned_.push_back(&pod);
  any_particular_ = any_particular_ || pod.particular();
  if (pod.particular() && (pod.solo || particular_.empty() || particular_.back()->shape != pod.shape))
    particular_.push_back(&pod);
  if (Result<void, Refusal> placed = PlacePod(parts_.ledger, pod, parts_.terms); !placed) {
    any_particular_ = any_particular_ || placed.error().personal;
    // At its ceiling on one model, it may still have another that is in use.
    const std::optional<Limit>& limit = placed.error().limit;
    const bool other_models =
        limit && parts_.ledger.names().IsGpu(limit->key) && AmountOf(pod.shape->key.nominal, limit->key) <= limit->room;
    if ((placed.error().kind != Refusal::Kind::kNoRoom && !other_models) ||
        (!AssumeOnBestOffer(pod) && !AssumeByRemovingAnywhere(pod, placed.error()))) {
      assigned_.pop_back();
      return placed;
    }
  }
  if (anchor_.pod == nullptr && Anchors(pod)) anchor_ = {.pod = &pod, .node = pod.assignment->node};
  any_pinned_ = any_pinned_ || pod.shape->key.pinned;
  NoteGrowth(pod.shape->key.requests);
  NoteGrowth(pod.assignment->node->GpusIn(pod.shape->key.requests));
  for (const Claim* claim : pod.claims) {
    if (claim->allocation && claim->allocation->unwritten) NoteGrowth(claim->allocation->charges);
  }
  return {};
}

std::vector<Lead> Preemptor::LeadsFor(const Pod& pod) {
  Survey(parts_.ledger, *pod.shape->key.feasible, parts_.terms.exclusive_accelerators);
  return parts_.rules.LeadsFor(pod);
}

const Bitset& Preemptor::WithinReach(const Pod& pod) {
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

OfferHeap& Preemptor::OffersFor(const Pod& pod) {
  // Each has a lead for most nodes.
  constexpr size_t kMostHeaps = 64;
  const Shape::Key& shape = pod.shape->key;
  const ResourceNames& names = parts_.ledger.names();
  const std::optional<Bitset> fence = parts_.terms.FenceFor(*pod.shape);
  Survey(parts_.ledger, *shape.feasible, parts_.terms.exclusive_accelerators);
  Offers::Key key{.feasible = shape.feasible,
                  .accelerators = shape.accelerators,
                  .least_accelerators = LeastAccelerators(pod, names),
                  .asked = DeviceKeysThatCount(*gang_.queue, *pod.shape, names),
                  .shape = fence ? pod.shape->serial : 0};
  for (const Amount& ask : shape.requests) key.asked.push_back(ask.key);
  key.asked = WithGpuKeys(parts_.ledger, pod, nullptr, std::move(key.asked));
  std::map<Offers::Key, OfferHeap>& heaps = (fenced_offers_ ? *fenced_offers_ : parts_.offers).heaps;
  if (OfferHeap* known = Find(heaps, key)) return *known;
  std::vector<Lead> leads;
  if (fence) {
    const Bitset& nodes = WithinReach(pod);
    for (size_t rank = fence->NextShared(nodes, 0); rank != Bitset::kEnd; rank = fence->NextShared(nodes, rank + 1)) {
      leads.push_back({.rank = rank});
    }
  } else {
    leads = LeadsFor(pod);
  }
  if (heaps.size() == kMostHeaps) heaps.clear();
  return heaps.try_emplace(std::move(key), std::move(leads)).first->second;
}

// What the victims free beyond the pod's needs is the cheapest room for any other.
void Preemptor::ShareLeftover(const Node& node, const OfferHeap& used) {
  const int64_t free = parts_.ledger.index().StateOf(node).free_accelerators;
  for (auto& [key, heap] : parts_.offers.heaps) {
    if (&heap != &used && key.shape == 0 && key.accelerators <= free && key.feasible->nodes.Test(node.rank)) {
      heap.AddLead({.rank = node.rank});
    }
  }
}

bool Preemptor::NeighboursForbid(const Pod& pod, const Node& node) const {
  Neighbours& neighbours = parts_.ledger.neighbours();
  if (!pod.shape->key.neighbours || neighbours.Prepare(pod.object).Refusal(node.id).empty()) return false;
  return std::ranges::none_of(node.pods, [&](const Pod* other) {
    return neighbours.MayObstruct(other->object, pod.object) &&
           (IsLeaving(*other, parts_.now) || parts_.rules.CostOf(*other));
  });
}

bool Preemptor::AssumeOnBestOffer(Pod& pod) {
  const Shape::Key& shape = pod.shape->key;
  OfferHeap& heap = OffersFor(pod);
  const bool by_resources = !any_particular_ && !parts_.ledger.numa().Concerns(shape) &&
                            parts_.ledger.rejections().empty() && assigned_.size() == 1;
  const OfferHeap::Asker asker{
      .shape = pod.shape->serial,
      .queue = gang_.queue->id,
      .pod = pod.solo ? &pod : nullptr,
      .neighbour_resets = shape.neighbours && shape.neighbours->gains_from_arrivals() ? shape.neighbours->resets : 0};
  if (by_resources && heap.WouldFail(asker.queue, shape.requests)) return false;
  heap.Serve(asker);
  const Estimator estimator{
      .ledger = parts_.ledger, .rules = parts_.rules, .terms = parts_.terms, .pod = pod, .now = parts_.now};
  while (const Offer* best = heap.Best(estimator)) {
    Offer offer = *best;
    heap.Pop();
    const Offer* rival = offer.exact ? nullptr : heap.Best(estimator);
    Vacancy::Attempt attempt(parts_.vacancy);
    if (NeighboursForbid(pod, *offer.node) || !AssumeOn(pod, *offer.node)) {
      heap.PassOver(offer);
      continue;
    }
    offer.cost = CostSince(attempt.mark());
    if (rival != nullptr && offer.cost > rival->cost) {
      offer.exact = true;
      heap.Push(offer);
      continue;
    }
    attempt.Keep();
    if (const std::optional<Cost> next = estimator.CostOn(*offer.node)) {
      heap.Push({.cost = *next, .node = offer.node, .least = std::min(offer.least, *next)});
    } else if (estimator.HasAccelerators(*offer.node)) {
      heap.PassOver(offer);
    }
    ShareLeftover(*offer.node, heap);
    return true;
  }
  if (by_resources) heap.NoteFailure(shape.requests);
  return false;
}

Cost Preemptor::CostSince(size_t mark) const {
  Cost cost;
  const std::vector<Vacancy::Entry>& entries = parts_.vacancy.entries();
  for (size_t i = mark; i < entries.size(); ++i) {
    if (entries[i].victim()) cost += parts_.rules.CostOfRemoved(entries[i]);
  }
  return cost;
}

Preemptor::Want Preemptor::WantOn(Pod& pod, Node& node) {
  Keys resources = LackingOn(pod, node);
  for (const ResourceId key : parts_.ledger.numa().Lacking(node, pod.shape->key, parts_.terms.horizon())) {
    if (std::ranges::count(resources, key) == 0) resources.push_back(key);
  }
  const int64_t least_stock = pod.solo ? 0 : pod.shape->key.feasible->least_stock;
  if (least_stock > 0 && parts_.ledger.inventory().Stock(node.id).free < least_stock) {
    return {.resources = std::move(resources), .devices = true};
  }
  return {
      .resources = std::move(resources),
      .devices = !pod.claims.empty() && PodPlacer(parts_.ledger, pod, parts_.terms).DeviceObstacle(node).has_value()};
}

Keys Preemptor::KeysOf(const Pod& pod, const Want& want) const {
  Keys keys = want.devices ? DeviceKeysThatCount(*gang_.queue, *pod.shape, parts_.ledger.names()) : Keys();
  keys.insert(keys.end(), want.resources.begin(), want.resources.end());
  return keys;
}

bool Preemptor::TryAssume(Pod& pod, Node& node) {
  PodPlacer placer(parts_.ledger, pod, parts_.terms);
  Result<Slot, Obstacle> slot = placer.Fit(node);
  if (!slot) return false;
  placer.Take(*std::move(slot));
  return true;
}

// On failure the caller must undo what this removed.
bool Preemptor::AssumeOn(Pod& pod, Node& node) {
  Vacancy& vacancy = parts_.vacancy;
  vacancy.RemoveLeaving(node, parts_.now);
  const Keys short_of = WithGpuKeys(parts_.ledger, pod, &node, KeysOf(pod, WantOn(pod, node)));
  {
    Vacancy::Attempt attempt(vacancy);
    if (RemoveUntilAssumed(pod, node, short_of, true, nullptr)) {
      attempt.Keep();
      return true;
    }
    if (vacancy.entries().size() == attempt.mark()) return false;
  }
  // Victims that were of no use may have spent all that their queue can lose. Find those that are, and take only them.
  Unit needed;
  {
    const Vacancy::Attempt attempt(vacancy);
    if (!RemoveUntilAssumed(pod, node, short_of, false, nullptr)) return false;
    for (size_t i = attempt.mark(); i < vacancy.entries().size(); ++i) {
      if (vacancy.entries()[i].victim()) needed.push_back(vacancy.entries()[i].pod);
    }
  }
  return RemoveUntilAssumed(pod, node, short_of, true, &needed);
}

bool Preemptor::RemoveUntilAssumed(Pod& pod, Node& node, const Keys& short_of, bool counted, const Unit* only) {
  const size_t mark = parts_.vacancy.entries().size();
  std::vector<Candidate> candidates = CandidatesOn(
      parts_.rules, node, [&](const Pod& other) { return only == nullptr || std::ranges::count(*only, &other) > 0; });
  for (Want want = WantOn(pod, node); !want.resources.empty() || want.devices || !TryAssume(pod, node);
       want = WantOn(pod, node)) {
    // With resources and devices to spare, it is a neighbour or a volume that is in the way.
    const auto useful = [&](const Candidate& each) {
      if (!each.pod->assignment) return false;
      if (want.resources.empty() && !want.devices) return true;
      return (want.devices && HoldsDevices(*each.pod)) ||
             std::ranges::any_of(want.resources, [&](ResourceId key) { return Holds(*each.pod, key); });
    };
    Pod* removed = nullptr;
    while (removed == nullptr) {
      const auto next = std::ranges::find_if(candidates, useful);
      if (next == candidates.end()) return false;
      if (parts_.rules.Remove(*next->pod, short_of, counted)) removed = next->pod;
      candidates.erase(next);
    }
    if (parts_.rules.whole_gangs() && removed->gang->live > 0) Rerank(parts_.rules, *removed->gang, candidates);
  }
  if (parts_.vacancy.entries().size() > mark + 1) Reprieve(mark, false);
  return true;
}

// For what no one node's pods can give: devices of a pool that spans nodes, or a zone free of some other pod.
bool Preemptor::AssumeByRemovingAnywhere(Pod& pod, const Refusal& refusal) {
  const bool pooled = !pod.claims.empty() && parts_.ledger.inventory().HasSharedPools();
  if (!pooled && !refusal.personal && !pod.particular()) return false;
  const auto in_the_way = [&](const Node* node) {
    return std::ranges::any_of(node->pods, [&](const Pod* other) {
      return parts_.ledger.neighbours().MayObstruct(other->object, pod.object) &&
             (IsLeaving(*other, parts_.now) || parts_.rules.CostOf(*other));
    });
  };
  parts_.ledger.Spend(8 * std::ssize(parts_.ledger.nodes()));
  if (!pooled && !pod.solo && std::ranges::none_of(parts_.ledger.nodes(), in_the_way)) return false;
  Vacancy::Attempt attempt(parts_.vacancy);
  for (Node* node : parts_.ledger.nodes()) parts_.vacancy.RemoveLeaving(*node, parts_.now);
  const Keys short_of = WithGpuKeys(parts_.ledger, pod, nullptr, KeysOf(pod, {.devices = pooled}));
  const std::vector<Candidate> candidates = CandidatesAnywhere(parts_.ledger, parts_.rules, [&](const Pod& other) {
    return refusal.personal || pod.particular() || HoldsDevices(other);
  });
  for (size_t next = 0, step = 1; !PlacePod(parts_.ledger, pod, parts_.terms); step *= 2) {
    if (next == candidates.size()) return false;
    for (const size_t end = std::min(candidates.size(), next + step); next < end; ++next) {
      if (candidates[next].pod->assignment) parts_.rules.Remove(*candidates[next].pod, short_of, true);
    }
  }
  Reprieve(attempt.mark(), false);
  attempt.Keep();
  return true;
}

void Preemptor::NoteGrowth(const Amounts& amounts) {
  for (const auto& [key, value] : amounts) {
    if (std::ranges::count(grown_, key) == 0) grown_.push_back(key);
  }
}

std::optional<Limit> Preemptor::Overrun() const {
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

// A device is charged under several keys. If the cluster is short of it, the key that the queue states decides who
// borrows.
ResourceId Preemptor::KeyToRelieve(const Limit& limit) const {
  if (limit.kind != Limit::Kind::kClusterWithheld || assigned_.empty()) return limit.key;
  const Shape& shape = *assigned_.front()->shape;
  const bool of_devices = AmountOf(shape.key.nominal, limit.key) > AmountOf(shape.key.requests, limit.key) ||
                          std::ranges::count(shape.key.served, limit.key) > 0;
  if (!of_devices || parts_.ledger.names().IsGpu(limit.key)) return limit.key;
  const Keys keys = DeviceKeysThatCount(*gang_.queue, shape, parts_.ledger.names());
  return keys.empty() || std::ranges::count(keys, limit.key) > 0 ? limit.key : keys.front();
}

bool Preemptor::Relieve() {
  while (const std::optional<Limit> limit = Overrun()) {
    if (limit->kind == Limit::Kind::kPinned) return false;
    const ResourceId key = KeyToRelieve(*limit);
    const auto [entry, added] = relief_.try_emplace({limit->queue->id, key}, parts_.rules, *limit->queue, key);
    if (!entry->second.RemoveNext()) return false;
  }
  return true;
}

Keys Preemptor::Relieved() const {
  Keys keys;
  for (const auto& [bound, relief] : relief_) keys.push_back(bound.second);
  return keys;
}

bool Preemptor::Blocks(const Vacancy::Entry& entry) const {
  const Node& node = *entry.assignment.node;
  if (entry.devices > 0) {
    const devices::NodeStock stock = parts_.ledger.inventory().Stock(node.id);
    if (stock.whole_only && stock.total > 0 && stock.free < entry.devices * 1000) return true;
  }
  for (const auto& [key, value] : entry.pod->shape->key.requests) {
    if (value <= node.Free(key)) continue;
    const auto needs_it = [&, wanted = key](const Pod* pod) {
      return IsAssumedHere(*pod) && node.Supplies(*pod->shape, wanted) &&
             AmountOf(pod->shape->key.requests, wanted).positive();
    };
    if (std::ranges::any_of(node.pods, needs_it)) return true;
  }
  return entry.assignment.numa && std::ranges::any_of(node.pods, [&](const Pod* pod) {
           return IsAssumedHere(*pod) &&
                  !parts_.ledger.numa().Overbooked(*pod, entry.assignment.numa.get(), parts_.terms.horizon()).empty();
         });
}

bool Preemptor::NeighboursAgree() {
  Ledger& ledger = parts_.ledger;
  // In the order in which they were assigned, since that is how spread and affinity were judged.
  const Trial trial(ledger);
  std::vector<std::pair<Pod*, Assignment>> assignments;
  for (Pod* pod : assigned_) {
    if (pod->assignment) assignments.emplace_back(pod, ledger.RemovePod(*pod));
  }
  return std::ranges::all_of(assignments, [&](auto& entry) {
    auto& [pod, assignment] = entry;
    const NodeId node = assignment.node->id;
    if (!ledger.neighbours().Prepare(pod->object).Refusal(node).empty() || !ledger.volumes().Fit(pod->object, node)) {
      return false;
    }
    ledger.AssumePod(*pod, std::move(assignment));
    return true;
  });
}

// The devices that its pods on the node were given may not be the only ones that would do.
bool Preemptor::TakeOtherDevices(Node& node) {
  Unit pods;
  std::ranges::copy_if(node.pods, std::back_inserter(pods),
                       [&](const Pod* pod) { return IsAssumedHere(*pod) && !pod->claims.empty(); });
  for (Pod* pod : pods) Withdraw(parts_.ledger, *pod);
  return std::ranges::all_of(pods, [&](Pod* pod) { return TryAssume(*pod, node); });
}

// Whether putting the pod back can break a rule between pods, or a limit on volumes.
bool Preemptor::MayDisturb(const Pod& other) const {
  const auto objects = [&](const Pod* pod) {
    return parts_.ledger.neighbours().MayObstruct(other.object, pod->object) ||
           (!other.object.spec.volumes.empty() && !pod->object.spec.volumes.empty());
  };
  return other.object.spec.neighbour_rules.anti_affinity.empty() ? std::ranges::any_of(particular_, objects)
                                                                 : std::ranges::any_of(assigned_, objects);
}

// Within a trial, which must be undone if it is not.
bool Preemptor::Harmless(const Vacancy::Entry& entry) {
  const auto overbooked = [&] {
    return std::ranges::any_of(entry.pod->claims, [&](const Claim* claim) {
      return claim->allocation && parts_.ledger.inventory().Overbooked(*claim->allocation->result);
    });
  };
  if (overbooked() && (!TakeOtherDevices(*entry.assignment.node) || overbooked())) return false;
  return !MayDisturb(*entry.pod) || NeighboursAgree();
}

void Preemptor::Reprieve(size_t from, bool with_quota) {
  parts_.vacancy.Reprieve(
      from, {.blocks = [&](const Vacancy::Entry& entry) { return Blocks(entry); },
             .harmless = [&](const Vacancy::Entry& entry) { return Harmless(entry) && !(with_quota && Overrun()); },
             .whole_gangs = parts_.rules.whole_gangs()});
}

bool Preemptor::ReprieveAll() {
  Reprieve(0, true);
  return !any_particular_ || NeighboursAgree();
}

}  // namespace berth::core
