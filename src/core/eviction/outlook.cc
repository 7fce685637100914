#include "core/eviction/outlook.h"

#include <algorithm>
#include <map>
#include <memory>
#include <ranges>
#include <utility>

#include "core/eviction/preemptor.h"
#include "core/placement/eligibility.h"
#include "core/placement/gang_placer.h"
#include "core/placement/pod_placer.h"
#include "core/placement/selection.h"

namespace berth::core {
namespace {

constexpr Instant kUnknownEnd = Instant::max();

bool WillEnd(const Pod& pod, const Gang& waiter) {
  return pod.Has(State::kTerminating) || (!pod.traits.daemon && pod.gang != &waiter);
}

// Any pod but a daemon ends some day, whoever owns it.
class WaitRules final : public VictimRules {
 public:
  WaitRules(Ledger& ledger, Vacancy& vacancy, const Gang& waiter, Instant now, bool ends_known)
      : ledger_(ledger), vacancy_(vacancy), waiter_(waiter), now_(now), ends_known_(ends_known) {}

  [[nodiscard]] std::optional<Cost> CostOf(const Pod& pod) const override {
    if (!WillEnd(pod, waiter_) || pod.Has(State::kTerminating)) return std::nullopt;
    return WaitFor(pod);
  }
  [[nodiscard]] Cost CostOfRemoved(const Vacancy::Entry& entry) const override { return WaitFor(*entry.pod); }
  [[nodiscard]] std::vector<Lead> LeadsFor(const Pod& pod) override {
    const int64_t needed = LeastAccelerators(pod, ledger_.names());
    const Bitset& allowed = pod.shape->key.feasible->nodes;
    std::vector<Lead> leads;
    for (size_t rank = allowed.Next(0); rank != Bitset::kEnd; rank = allowed.Next(rank + 1)) {
      leads.push_back({.cost = LeastWaitOn(*ledger_.nodes()[rank], needed), .rank = rank});
    }
    return leads;
  }
  [[nodiscard]] std::vector<CandidateRun> HoldersUnder(const Queue& queue, ResourceId key) override {
    auto holders = std::make_shared<std::vector<Candidate>>();
    AddHolders(queue, key, *holders);
    std::ranges::sort(*holders, Cheaper);
    return {{.pods = std::move(holders)}};
  }
  [[nodiscard]] bool MayRemoveAny(const Shortage& /*shortage*/) const override { return true; }
  [[nodiscard]] bool MayRemove(const Pod& /*pod*/, const Shortage& /*shortage*/) const override { return true; }
  bool Remove(Pod& pod, const Keys& /*short_of*/, bool /*counted*/) override {
    vacancy_.Remove(pod);
    return true;
  }
  [[nodiscard]] bool whole_gangs() const override { return false; }

 private:
  void AddHolders(const Queue& queue, ResourceId key, std::vector<Candidate>& holders) const {
    ledger_.Spend(std::ssize(ledger_.RunningIn(queue)));
    for (Pod* pod : ledger_.RunningIn(queue)) {
      const std::optional<Cost> cost = Holds(*pod, key) ? CostOf(*pod) : std::nullopt;
      if (cost) holders.push_back({.cost = *cost, .pod = pod});
    }
    for (const Queue* child : queue.children) AddHolders(*child, key, holders);
  }

  [[nodiscard]] Cost WaitFor(const Pod& pod) const {
    // With ends unknown, the fewest pods are gone soonest; their size only breaks ties.
    return {.until = pod.KnownEnd(now_).value_or(kUnknownEnd), .lost_work = 100'000 + pod.accelerators()};
  }

  // Less than any real wait. It orders nodes by the first end that is known, and then by the pods that likely must end.
  [[nodiscard]] Cost LeastWaitOn(const Node& node, int64_t accelerators) const {
    const int64_t free = ledger_.index().StateOf(node).free_accelerators + node.leaving_accelerators;
    const int64_t lacking = std::max<int64_t>(0, accelerators - free);
    if (lacking == 0 && node.leavers > 0) return {};
    const int64_t taken = std::max<int64_t>(1, (int64_t{node.accelerators} * 1000) - free);
    Cost least{.until = kUnknownEnd, .lost_work = Int128{lacking} * node.accelerated_pods * 100 / taken};
    if (!ends_known_) return least;
    for (const Pod* pod : node.pods) {
      if (lacking > 0 && AcceleratorsHeld(*pod, ledger_.names()) == 0) continue;
      least.until = std::min(least.until, pod->KnownEnd(now_).value_or(kUnknownEnd));
    }
    return least;
  }

  Ledger& ledger_;
  Vacancy& vacancy_;
  const Gang& waiter_;
  Instant now_;
  bool ends_known_;
};

Terms TermsForOutlook(Terms terms, Terms::Quota quota, const Gang& gang) {
  terms.state = State::kNominated;
  terms.quota = quota;
  terms.relieved = gang.queue;
  terms.reserved = nullptr;
  terms.explain = false;
  return terms;
}

struct Wait {
  Unit pods;
  Instant until;
  bool ready = false;
};

// Leaves the gang assigned and the pods that it waits for removed, for an enclosing trial to undo.
std::optional<Wait> AssumeAfterWaiting(Ledger& ledger, Gang& gang, Terms terms, Instant now, bool ends_known) {
  Trial trial(ledger);
  Vacancy vacancy(ledger, &gang);
  WaitRules rules(ledger, vacancy, gang, now, ends_known);
  Offers offers;
  Preemptor preemptor(
      {.ledger = ledger, .vacancy = vacancy, .rules = rules, .offers = offers, .terms = terms, .now = now}, gang);
  Result<Unit, Refusal> assigned = AssumeMinimum(preemptor.placer(), gang);
  if (!assigned || !preemptor.Relieve() || !preemptor.ReprieveAll()) return std::nullopt;
  Wait wait{.pods = *std::move(assigned),
            .until = now,
            .ready = std::ranges::none_of(vacancy.entries(), &Vacancy::Entry::out)};
  for (const Vacancy::Entry& entry : vacancy.entries()) {
    if (entry.victim()) wait.until = std::max(wait.until, rules.CostOfRemoved(entry).until);
  }
  trial.Keep();
  return wait;
}

// Whether what it lacks may be a pod that is yet to come, or a volume or claim that is yet to change.
bool MayNeedOthers(const Pod* pod) {
  const api::PodSpec& spec = pod->object.spec;
  const auto allocated = [](const Claim* claim) { return claim->object && claim->object->allocation; };
  return pod->pending() && (!spec.neighbour_rules.affinity.empty() || !spec.neighbour_rules.spread.empty() ||
                            !spec.volumes.empty() || std::ranges::any_of(pod->claims, allocated));
}

void Empty(Vacancy& vacancy, Node& node, const Gang& waiter, bool devices_only) {
  for (size_t i = node.pods.size(); i-- > 0;) {
    Pod& pod = *node.pods[i];
    if (!(devices_only && pod.claims.empty()) && WillEnd(pod, waiter)) vacancy.Remove(pod);
  }
  for (Claim* claim : std::vector(node.claims)) {
    // A pod on a node that is gone may name a claim that has since been made anew and allocated here.
    for (Pod* user : claim->named_by) {
      if (user->assignment && WillEnd(*user, waiter)) vacancy.Remove(*user);
    }
    vacancy.Remove(*claim);
  }
}

std::vector<const Shape*> SurveyedShapes(Ledger& ledger, const Gang& gang, const Terms& terms) {
  std::vector<const Shape*> shapes;
  for (const auto& [key, batch] : gang.waiting) {
    const Shape* shape = (*batch.pods.begin())->shape.get();
    if (shapes.empty() || shapes.back() != shape) shapes.push_back(shape);
    Survey(ledger, *shape->key.feasible, terms.exclusive_accelerators);
  }
  return shapes;
}

bool FitsWhenEmpty(const Shape& shape, const Node& node) {
  return shape.key.feasible->nodes.Test(node.rank) && std::ranges::all_of(shape.key.requests, [&](const Amount& ask) {
           return ask.value <= node.allocatable[ask.key] || !node.Supplies(shape, ask.key);
         });
}

// Empties twice as many nodes each time, so that the cost follows the gang's size unless the answer is no. Leaves the
// gang assigned, for an enclosing trial to undo.
Result<Unit, Refusal> AssumeOnEmptyNodes(Ledger& ledger, Gang& gang, Terms terms) {
  Vacancy vacancy(ledger, &gang);
  const bool reaches_far =
      ledger.inventory().HasSharedPools() ||
      std::ranges::any_of(gang.waiting, [](const auto& entry) { return (*entry.second.pods.begin())->particular(); });
  const std::vector<const Shape*> shapes = SurveyedShapes(ledger, gang, terms);
  auto of_use = ledger.nodes() | std::views::filter([&](const Node* node) {
                  return reaches_far ||
                         std::ranges::any_of(shapes, [&](const Shape* shape) { return FitsWhenEmpty(*shape, *node); });
                });
  auto next = of_use.begin();
  for (size_t step = 1; next != of_use.end(); step *= 2) {
    for (size_t i = 0; i < step && next != of_use.end(); ++i) Empty(vacancy, **next++, gang, false);
    if (auto assigned = AssumeMinimum(PlainPlacer(ledger, terms), gang)) return assigned;
  }
  terms.explain = true;
  return PlaceMinimum(ledger, gang, terms);
}

std::optional<Limit> DeviceLimitOf(Ledger& ledger, Pod& pod, const Terms& terms) {
  constexpr int kMostTriedOfAModel = 4;
  const auto limit_on = [&](ResourceId key) {
    return ledger.queues().Room(pod.gang->AskerFor(*pod.shape, false), key);
  };
  api::ResourceList quota = PodPlacer(ledger, pod, terms).device_quota();
  std::erase_if(quota, [&](const auto& entry) {
    return limit_on(ledger.names().Intern(entry.first))->kind == Limit::Kind::kClusterWithheld;
  });
  if (quota.empty()) return std::nullopt;
  const Bitset& allowed = pod.shape->key.feasible->nodes;
  ResourceId key;
  std::map<uint32_t, int> tried;
  for (size_t rank = allowed.Next(0); rank != Bitset::kEnd; rank = allowed.Next(rank + 1)) {
    Node& node = *ledger.nodes()[rank];
    if (++tried[node.model] > kMostTriedOfAModel) continue;
    const Trial trial(ledger);
    Vacancy vacancy(ledger, pod.gang);
    Empty(vacancy, node, *pod.gang, true);
    PodPlacer placer(ledger, pod, terms);
    placer.SetDeviceQuota(quota);
    const std::optional<Obstacle> obstacle = placer.DeviceObstacle(node);
    if (!obstacle) return std::nullopt;
    if (obstacle->kind == Obstacle::Kind::kQuota) key = obstacle->key;
  }
  return key.valid() ? limit_on(key) : std::nullopt;
}

}  // namespace

std::optional<Refusal> WhyNeverFits(Ledger& ledger, Gang& gang, const Terms& terms) {
  const Trial trial(ledger);
  Result<Unit, Refusal> assigned =
      AssumeOnEmptyNodes(ledger, gang, TermsForOutlook(terms, Terms::Quota::kIgnored, gang));
  if (assigned || assigned.error().kind != Refusal::Kind::kNoRoom) return std::nullopt;
  if (assigned.error().personal && std::ranges::any_of(gang.members, MayNeedOthers)) return std::nullopt;
  return Refusal{.kind = Refusal::Kind::kNeverFits,
                 .message = "the job would not fit even if the cluster were empty: " + assigned.error().message};
}

std::optional<Limit> DeviceLimitAhead(Ledger& ledger, const Unit& pods, const Terms& terms) {
  constexpr size_t kMostShapesTried = 8;
  std::map<uint64_t, Unit> by_shape;
  for (Pod* pod : pods) {
    if (!pod->claims.empty()) by_shape[pod->shape->serial].push_back(pod);
  }
  for (const auto& [serial, alike] : by_shape | std::views::take(kMostShapesTried)) {
    Terms shared = terms;
    // Solo pods may share their claims.
    if (std::ranges::none_of(alike, &Pod::solo)) shared.quota_parts = static_cast<int32_t>(alike.size());
    if (std::optional<Limit> limit = DeviceLimitOf(ledger, *alike.front(), shared)) return limit;
  }
  return std::nullopt;
}

std::optional<Prospect> FindProspect(Ledger& ledger, Gang& gang, const Terms& terms, Instant now, bool ends_known,
                                     bool bounded) {
  const Trial trial(ledger);
  const Terms unbounded = TermsForOutlook(terms, Terms::Quota::kIgnored, gang);
  std::optional<Wait> wait = AssumeAfterWaiting(
      ledger, gang, bounded ? TermsForOutlook(terms, Terms::Quota::kDeferred, gang) : unbounded, now, ends_known);
  if (!wait) {
    Result<Unit, Refusal> assigned = AssumeOnEmptyNodes(ledger, gang, unbounded);
    if (!assigned) return std::nullopt;
    wait = {.pods = *std::move(assigned), .until = kUnknownEnd};
  }
  Prospect prospect{.ready = wait->ready};
  if (wait->until != kUnknownEnd) prospect.start = wait->until;
  for (const Pod* pod : wait->pods) {
    ReservedRoom::OnNode& reserved = prospect.room.nodes[pod->assignment->node->id];
    reserved.gang = gang.object && gang.object->meta.controller
                        ? api::KeyOf(gang.key.ns, gang.object->meta.controller->name)
                        : gang.name();
    reserved.requests.Add(pod->shape->key.requests);
    for (const Claim* claim : pod->claims) {
      if (claim->allocation && claim->allocation->unwritten &&
          std::ranges::count(reserved.allocations, claim->allocation->result) == 0) {
        reserved.allocations.push_back(claim->allocation->result);
      }
    }
  }
  return prospect;
}

}  // namespace berth::core
