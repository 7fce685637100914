#include "core/eviction/planner.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/eviction/eviction_rules.h"
#include "core/placement/gang_placer.h"
#include "core/placement/scope.h"
#include "core/placement/selection.h"

namespace berth::core {
namespace {

bool IsReclaimed(const Vacancy::Entry& entry) { return entry.victim() && !entry.borrowed.empty(); }

bool Contains(const Keys& keys, ResourceId key) { return std::ranges::find(keys, key) != keys.end(); }

int64_t AcceleratorsSince(const Vacancy& vacancy, size_t mark) {
  int64_t accelerators = 0;
  for (size_t i = mark; i < vacancy.entries().size(); ++i) {
    if (vacancy.entries()[i].victim()) accelerators += vacancy.entries()[i].pod->accelerators();
  }
  return accelerators;
}

void AddVictims(const Vacancy& vacancy, const EvictionRules& rules, RoomPlan& plan) {
  for (const Vacancy::Entry& entry : vacancy.entries()) {
    if (!entry.victim()) continue;
    plan.victims.push_back({.pod = entry.pod,
                            .borrowed = entry.borrowed.empty() ? ResourceId() : entry.borrowed.front(),
                            .protection = rules.protections().LevelOf(*entry.pod),
                            .ground = rules.GroundOf(entry)});
  }
  plan.accelerators = AcceleratorsSince(vacancy, 0);
}

// Adds the nodes from which the anchor would tie the rest of its gang to the same domain.
void ExcludeDomain(const Ledger& ledger, Preemptor::Anchor anchor, Bitset& excluded) {
  excluded.Set(anchor.node->rank);
  std::vector<std::string> keys;
  for (const api::PodAffinityTerm& term : anchor.pod->object.spec.neighbour_rules.affinity) {
    if (term.weight == 0) keys.push_back(term.topology_key);
  }
  if (keys.empty()) return;
  for (const Node* node : ledger.nodes()) {
    const auto same = [&](const std::string& key) {
      const std::string* here = Find(node->object->meta.labels, key);
      const std::string* there = Find(anchor.node->object->meta.labels, key);
      return here != nullptr && there != nullptr && *here == *there;
    };
    if (std::ranges::all_of(keys, same)) excluded.Set(node->rank);
  }
}

Terms TermsForPlan(Terms terms, const Queue* relieved, const Bitset* excluded) {
  terms.excluded = excluded;
  terms.state = State::kNominated;
  terms.quota = Terms::Quota::kDeferred;
  terms.relieved = relieved;
  terms.explain = false;
  return terms;
}

}  // namespace

// One try at a plan, undone unless it is finished.
class Planner::Draft {
 public:
  Draft(Planner& planner, Gang& gang, const Grounds& mode, Offers& offers, const Bitset* excluded)
      : ledger_(planner.ledger_),
        gang_(gang),
        queue_(*gang.queue),
        mode_(mode),
        trial_(ledger_),
        terms_(TermsForPlan(planner.terms_, mode.in_own_queue() ? &queue_ : queue_.parent, excluded)),
        offers_(offers),
        vacancy_(ledger_, &gang, planner.entitled_),
        rules_(ledger_, planner.budgets_, planner.victims_, vacancy_,
               {.queue = &queue_, .gang = &gang, .grounds = mode, .now = planner.now_}),
        preemptor_({.ledger = ledger_,
                    .vacancy = vacancy_,
                    .rules = rules_,
                    .offers = offers,
                    .terms = terms_,
                    .now = planner.now_},
                   gang) {}

  bool AddMinimum() {
    const Unit likely = SelectMinimum(gang_, WaitingUnits(gang_, UnitOrder::kByName, INT64_MAX)).pods;
    if (!MayAskFor(likely)) return false;
    Result<Unit, Refusal> assigned = AssumeMinimum(preemptor_.placer(), gang_);
    if (!assigned || !preemptor_.Relieve()) return false;
    plan_.units.push_back(*std::move(assigned));
    return true;
  }

  bool AddElastic(size_t most_units, const Request& request) {
    std::set<uint64_t> refused_shapes;
    int64_t spent = 0;
    for (const Unit& unit : WaitingUnits(gang_, UnitOrder::kByName, INT64_MAX)) {
      const Pod& first = *unit.front();
      if (plan_.units.size() == most_units) break;
      if (refused_shapes.contains(first.shape->serial) ||
          std::cmp_less(unit.size(), gang_.tally.Missing(first.position, gang_.spec))) {
        continue;
      }
      Vacancy::Attempt attempt(vacancy_);
      if (!MayAskFor(unit) || !AssumeElastic(preemptor_.placer(), unit) || !preemptor_.Relieve()) {
        if (SubgroupTopology(first) == nullptr || unit.size() > 1) refused_shapes.insert(first.shape->serial);
        continue;
      }
      spent += AcceleratorsSince(vacancy_, attempt.mark());
      // A first unit that is past the allowance is planned all the same, so that the gang can say what it waits for.
      if (!plan_.units.empty() && spent > request.allowance.value_or(spent)) break;
      if (gang_.gpus > request.most_gpus) break;
      attempt.Keep();
      plan_.units.push_back(unit);
    }
    return !plan_.units.empty();
  }

  std::optional<RoomPlan> Finish() {
    if (!preemptor_.ReprieveAll() || preemptor_.Overrun() || !ReclaimIsJust()) return std::nullopt;
    vacancy_.ReturnAll();
    AddVictims(vacancy_, rules_, plan_);
    trial_.Keep();
    return std::move(plan_);
  }

  [[nodiscard]] Preemptor::Anchor anchor() const { return preemptor_.anchor(); }
  [[nodiscard]] size_t units() const { return plan_.units.size(); }
  [[nodiscard]] bool placed_any() const { return preemptor_.placed_any(); }
  [[nodiscard]] const Protections& protections() const { return rules_.protections(); }

 private:
  // Judges by what the pods are likely to be charged, to steer the search. ReclaimIsJust has the last word.
  bool MayAskFor(const Unit& pods) {
    if (!mode_.reclaim) return true;
    Keys unowed;
    Keys stated;
    for (const auto& [key, value] : AskOf(ledger_, pods, true)) {
      const bool ample = !ledger_.names().IsDevice(key) && ledger_.queues().IsFree({.key = key, .value = value});
      if (ample && plan_.units.empty()) ample_.push_back(key);
      const bool is_stated = !ample && workload::FindAmount(queue_.stated, key) != nullptr;
      if (is_stated) stated.push_back(key);
      // Its own victims may bring it back within deserved.
      if (mode_.in_own_queue() ? value <= queue_.deserved[key] : WithinDeserved(queue_, key, value, mode_.share()))
        continue;
      if (is_stated) return false;
      unowed.push_back(key);
    }
    // Pods that take any model are kept from the models of which the queue's share would not hold even one of them.
    for (const Ledger::GpuKey& key : ledger_.gpu_keys()) {
      const auto fits = [&](const Pod* pod) {
        const Quantity gpus = workload::AmountOf(pod->shape->key.nominal, ledger_.gpu_keys().front().id);
        return gpus.positive() && (mode_.in_own_queue() ? gpus <= queue_.deserved[key.id]
                                                        : WithinDeserved(queue_, key.id, gpus, mode_.share()));
      };
      if (std::ranges::none_of(pods, fits) && !Contains(unowed, key.id)) unowed.push_back(key.id);
    }
    if (unowed != offers_.unowed) offers_ = {.unowed = unowed};
    rules_.SetUnowed(std::move(unowed));
    if (mode_.in_own_queue()) preemptor_.HoldToDeserved(std::move(stated));
    return true;
  }

  // The keys that the gang would be short of if the reclaimed pods stayed. They must be assigned as terminating.
  Keys ShortKeys() {
    Keys keys;
    const auto note = [&](ResourceId key) {
      if (!Contains(keys, key)) keys.push_back(key);
    };
    for (const Unit& unit : plan_.units) {
      for (const Pod* pod : unit) {
        const Node& node = *pod->assignment->node;
        Keys lacking;
        const auto add = [&](ResourceId key) { lacking.push_back(key); };
        for (const auto& [key, value] : pod->shape->key.requests) {
          if (node.Free(key) < Quantity() && node.Supplies(*pod->shape, key)) add(key);
        }
        std::ranges::for_each(ledger_.numa().Overbooked(*pod, nullptr, terms_.horizon()), add);
        for (const Claim* claim : pod->claims) {
          if (!claim->allocation || !ledger_.inventory().Overbooked(*claim->allocation->result)) continue;
          for (const ResourceId key : DeviceKeysThatCount(queue_, *pod->shape, ledger_.names())) {
            if (Contains(preemptor_.grown(), key)) add(key);
          }
        }
        std::ranges::for_each(WithGpuKeys(ledger_, *pod, &node, std::move(lacking)), note);
      }
    }
    std::ranges::for_each(preemptor_.Relieved(), note);
    return keys;
  }

  bool ReclaimIsJust() {
    const std::vector<Vacancy::Entry>& entries = vacancy_.entries();
    if (std::ranges::none_of(entries, IsReclaimed)) return true;
    vacancy_.Return(IsReclaimed);
    const Keys short_of = ShortKeys();
    for (const ResourceId key : preemptor_.grown()) {
      const bool counts =
          Contains(short_of, key) || (workload::FindAmount(queue_.stated, key) != nullptr && !Contains(ample_, key));
      if (counts && !WithinDeserved(queue_, key, Quantity(), mode_.share())) return false;
    }
    const auto beyond_share = [&](ResourceId key) { return queue_.usage.used[key] > StatedShare(queue_, key); };
    if (std::ranges::any_of(mode_.entitled, beyond_share)) return false;
    return std::ranges::all_of(entries, [&](const Vacancy::Entry& entry) {
      return !IsReclaimed(entry) || std::ranges::find_first_of(entry.borrowed, short_of) != entry.borrowed.end();
    });
  }

  Ledger& ledger_;
  Gang& gang_;
  const Queue& queue_;
  Grounds mode_;
  Trial trial_;
  Terms terms_;
  Offers& offers_;
  Vacancy vacancy_;
  EvictionRules rules_;
  Preemptor preemptor_;
  // The keys of which enough is free, so that being above deserved on them is no bar.
  Keys ample_;
  RoomPlan plan_;
};

bool Planner::AnyoneBorrows(const Queue& claimant, Share share) const {
  share == &Queue::fair ? ledger_.queues().SettleFairShares() : ledger_.queues().SettleShares();
  bool found = false;
  for (size_t i = 0; i < ledger_.names().size() && !found; ++i) {
    ForEachBorrower(
        ledger_.queues(), claimant, ResourceId(i),
        [&](const Queue&) {
          found = true;
          return false;
        },
        share);
  }
  return found;
}

void Planner::NoteRetry(std::optional<Instant> at) {
  if (at) retry_at_ = std::min(retry_at_.value_or(*at), *at);
}

Planner::Claimants Planner::ClaimantsLike(const Gang& gang, const Grounds& mode, const Request& request) const {
  const Queue& queue = *gang.queue;
  // Siblings differ only in that none reclaims from itself.
  bool siblings = !mode.in_own_queue() && queue.parent != nullptr;
  for (size_t i = 0; i < ledger_.names().size(); ++i)
    siblings = siblings && WithinDeserved(queue, ResourceId(i), Quantity());
  return {.queue = siblings ? queue.parent->id : queue.id,
          .siblings = siblings,
          .priority = mode.in_own_queue() ? gang.priority : 0,
          .mode = mode,
          .reserved = request.reserved != nullptr ? request.reserved->serial : 0,
          .booked = request.booked != nullptr ? request.booked->serial : 0};
}

std::optional<RoomPlan> Planner::Try(Gang& gang, const Grounds& mode, const Request& request) {
  const bool elastic = gang.whole();
  const Claimants key = ClaimantsLike(gang, mode, request);
  terms_.reserved = request.reserved;
  terms_.booked = request.booked;
  constexpr int kMostDrafts = 32;
  Bitset excluded;
  size_t most_units = SIZE_MAX;
  std::optional<RoomPlan> plan;
  for (int drafts = 0; !plan && most_units > 0 && drafts < kMostDrafts; ++drafts) {
    Draft draft(*this, gang, mode, offers_[key], drafts > 0 && !elastic ? &excluded : nullptr);
    const bool drafted = elastic ? draft.AddElastic(most_units, request) : draft.AddMinimum();
    const size_t units = draft.units();
    NoteRetry(draft.protections().retry_at());
    met_protection_ = met_protection_ || draft.protections().met();
    if (drafted && gang.gpus <= request.most_gpus) plan = draft.Finish();
    // Nodes that a failed unit used up have left the heaps.
    if (((!plan || elastic) && draft.placed_any()) || drafts > 0 || !mode.entitled.empty()) offers_.erase(key);
    if (elastic) {
      // Charges can differ from what was likely, so a plan for fewer members may stand where one for more does not.
      most_units = units / 2;
    } else if (draft.anchor().pod != nullptr) {
      ExcludeDomain(ledger_, draft.anchor(), excluded);
    } else {
      break;
    }
  }
  return plan;
}

std::optional<RoomPlan> Planner::MakeRoom(Gang& gang, const Request& request) {
  entitled_ = !request.grounds.entitled.empty();
  const Grounds& all = request.grounds;
  const bool reclaim = all.reclaim && AnyoneBorrows(*gang.queue);
  std::optional<RoomPlan> plan;
  const auto attempt = [&](bool worth_it, const Grounds& grounds) {
    if (!plan && worth_it) plan = Try(gang, grounds, request);
  };
  attempt(request.claimant, {});
  attempt(reclaim, {.reclaim = true});
  attempt(all.preempt, {.preempt = true});
  attempt(reclaim && all.preempt, {.reclaim = true, .preempt = true});
  attempt(all.spare_members, {.preempt = all.preempt, .spare_members = true});
  attempt(reclaim && met_protection_ && !all.entitled.empty(), {.reclaim = true, .entitled = all.entitled});
  attempt(all.rebalance_after.has_value(), {.reclaim = true, .rebalance_after = all.rebalance_after});
  attempt(all.yield.has_value(), {.preempt = all.preempt, .yield = all.yield});
  attempt(all.yield && reclaim, {.reclaim = true, .preempt = all.preempt, .yield = all.yield});
  return plan;
}

std::optional<RoomPlan> Planner::PullBack(const Queue& queue, ResourceId key, std::optional<int64_t> allowance) {
  Trial trial(ledger_);
  Vacancy vacancy(ledger_, nullptr);
  EvictionRules rules(ledger_, budgets_, victims_, vacancy,
                      {.queue = queue.parent, .grounds = {.reclaim = true}, .now = now_});
  Relief relief(rules, queue, key);
  for (int64_t spent = 0; !WithinDeserved(queue, key, Quantity());) {
    Vacancy::Attempt attempt(vacancy);
    if (!relief.RemoveNext()) break;
    spent += AcceleratorsSince(vacancy, attempt.mark());
    if (attempt.mark() > 0 && spent > allowance.value_or(spent)) break;
    attempt.Keep();
  }
  NoteRetry(rules.protections().retry_at());
  const Quantity reached = std::max(queue.usage.used[key], queue.deserved[key]);
  vacancy.Reprieve(0, {.blocks = [](const Vacancy::Entry&) { return false; },
                       .harmless = [&](const Vacancy::Entry&) { return queue.usage.used[key] <= reached; }});
  RoomPlan plan;
  AddVictims(vacancy, rules, plan);
  if (plan.victims.empty()) return std::nullopt;
  vacancy.ReturnAll();
  trial.Keep();
  return plan;
}

}  // namespace berth::core
