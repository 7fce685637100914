#include "core/eviction/displacement.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <memory>
#include <unordered_set>

#include "core/placement/gang_placer.h"
#include "core/placement/selection.h"

namespace berth::core {
namespace {

Unit RunningMembers(const Gang& gang) {
  Unit pods;
  std::ranges::copy_if(gang.members, std::back_inserter(pods),
                       [](const Pod* pod) { return pod->assignment && !pod->Has(State::kTerminating); });
  return pods;
}

class ListedRules final : public VictimRules {
 public:
  ListedRules(Ledger& ledger, const Budgets& budgets, Vacancy& vacancy, const Gang& claimant,
              const Displacement& displacement, Instant now)
      : ledger_(ledger),
        vacancy_(vacancy),
        pods_(displacement.pods),
        listed_(pods_.begin(), pods_.end()),
        moves_(displacement.ground == Ground::kMove),
        now_(now),
        protections_(ledger, budgets, vacancy, &claimant, {}, now) {}

  [[nodiscard]] std::optional<Cost> CostOf(const Pod& pod) const override {
    if (!MayGo(&pod)) return std::nullopt;
    ledger_.Spend(2);
    return Cost{.lost_work = LostWork(pod, now_) * (GoesWhole(pod) ? pod.gang->live : 1)};
  }
  [[nodiscard]] Cost CostOfRemoved(const Vacancy::Entry& entry) const override {
    return {.lost_work = LostWork(*entry.pod, now_)};
  }

  [[nodiscard]] std::vector<Lead> LeadsFor(const Pod& pod) override {
    struct Sum {
      int64_t accelerators = 0;
      Int128 least_for_one = 0;
    };
    std::map<size_t, Sum> sums;
    const Bitset& allowed = pod.shape->key.feasible->nodes;
    for (const Pod* each : pods_) {
      if (!MayGo(each) || !allowed.Test(each->assignment->node->rank)) continue;
      Sum& sum = sums[each->assignment->node->rank];
      const int64_t held = AcceleratorsHeld(*each, ledger_.names());
      if (held == 0) continue;
      const Int128 for_one = LostWork(*each, now_) / held;
      sum.least_for_one = sum.accelerators == 0 ? for_one : std::min(sum.least_for_one, for_one);
      sum.accelerators += held;
    }
    const Bitset& vacating = ledger_.vacating();
    for (size_t id = vacating.Next(0); id != Bitset::kEnd; id = vacating.Next(id + 1)) {
      if (const Node& node = *ledger_.FindNode(NodeId(id)); node.exists && allowed.Test(node.rank)) sums[node.rank];
    }
    ledger_.Spend(3 * std::ssize(pods_));
    const int64_t needed = LeastAccelerators(pod, ledger_.names());
    std::vector<Lead> leads;
    for (const auto& [rank, sum] : sums) {
      const Node& node = *ledger_.nodes()[rank];
      const int64_t lacking = needed - ledger_.index().StateOf(node).free_accelerators - node.leaving_accelerators;
      if (lacking > sum.accelerators) continue;
      leads.push_back({.cost = {.lost_work = sum.least_for_one * std::max<int64_t>(lacking, 0)}, .rank = rank});
    }
    return leads;
  }

  [[nodiscard]] std::vector<CandidateRun> HoldersUnder(const Queue& queue, ResourceId key) override {
    // A pod that moves takes its quota with it.
    if (moves_) return {};
    auto holders = std::make_shared<std::vector<Candidate>>();
    for (Pod* pod : pods_) {
      const std::optional<Cost> cost = CostOf(*pod);
      if (cost && pod->gang->queue->IsUnder(queue) && Holds(*pod, key)) holders->push_back({.cost = *cost, .pod = pod});
    }
    std::ranges::sort(*holders, Cheaper);
    return {{.pods = std::move(holders)}};
  }
  [[nodiscard]] bool MayRemoveAny(const Shortage& /*shortage*/) const override { return true; }
  [[nodiscard]] bool MayRemove(const Pod& /*pod*/, const Shortage& /*shortage*/) const override { return true; }

  bool Remove(Pod& pod, const Keys& /*short_of*/, bool counted) override {
    return RemoveAll(GoesWhole(pod) ? RunningMembers(*pod.gang) : Unit{&pod}, counted);
  }
  bool RemoveAll(const Unit& pods, bool counted) {
    if (moves_) {
      if (!std::ranges::all_of(pods, [&](const Pod* pod) { return MayGo(pod); })) return false;
      if (counted && !protections_.Allow(pods, {})) return false;
      protections_.Spend(pods);
    }
    for (Pod* pod : pods) {
      if (pod->Has(State::kBound) && !pod->traits.essential) vacancy_.Remove(*pod);
    }
    return true;
  }
  [[nodiscard]] bool whole_gangs() const override { return true; }

 private:
  [[nodiscard]] bool MayGo(const Pod* pod) const {
    if (!pod->Has(State::kBound) || !listed_.contains(pod) || !pod->gang->nominated.empty()) return false;
    return moves_ ? protections_.Of(*pod).has_value() : !pod->assignment->node->silent && pod->rest_until <= now_;
  }
  [[nodiscard]] bool GoesWhole(const Pod& pod) const { return moves_ || !WholeWithout(*pod.gang, std::array{&pod}); }

  Ledger& ledger_;
  Vacancy& vacancy_;
  const Unit& pods_;
  std::unordered_set<const Pod*> listed_;
  bool moves_;
  Instant now_;
  Protections protections_;
};

Unit VictimsIn(const Vacancy& vacancy) {
  Unit victims;
  for (const Vacancy::Entry& entry : vacancy.entries()) {
    if (entry.victim()) victims.push_back(entry.pod);
  }
  return victims;
}

}  // namespace

std::optional<RoomPlan> Displace(Ledger& ledger, const Budgets& budgets, Gang& gang, Terms terms, Instant now,
                                 const Displacement& displacement) {
  terms.state = State::kNominated;
  terms.quota = Terms::Quota::kDeferred;
  terms.relieved = gang.queue;
  terms.explain = false;
  Trial trial(ledger);
  Vacancy vacancy(ledger, &gang);
  ListedRules rules(ledger, budgets, vacancy, gang, displacement, now);
  Offers offers;
  Preemptor preemptor(
      {.ledger = ledger, .vacancy = vacancy, .rules = rules, .offers = offers, .terms = terms, .now = now}, gang);
  Result<Unit, Refusal> assigned = AssumeMinimum(preemptor.placer(), gang);
  if (!assigned || !preemptor.Relieve() || !preemptor.ReprieveAll() || preemptor.Overrun()) return std::nullopt;
  if (displacement.rehouse) {
    for (const Pod* victim : VictimsIn(vacancy)) {
      if (victim->gang->live > 0 && !rules.RemoveAll(RunningMembers(*victim->gang), true)) return std::nullopt;
    }
    if (!displacement.rehouse(VictimsIn(vacancy), [&] { return !preemptor.Overrun(); })) return std::nullopt;
  }
  RoomPlan plan{.units = {*std::move(assigned)}};
  for (Pod* pod : VictimsIn(vacancy)) {
    plan.victims.push_back({.pod = pod, .ground = displacement.ground});
    plan.accelerators += pod->accelerators();
  }
  if (plan.victims.empty()) return std::nullopt;
  vacancy.ReturnAll();
  trial.Keep();
  return plan;
}

}  // namespace berth::core
