#include "core/eviction/eviction_rules.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <iterator>
#include <span>
#include <utility>

#include "core/eviction/candidates.h"

namespace berth::core {
namespace {

// Added to each victim's time run, so that a few old pods are not always dearer than many new ones.
constexpr Duration kRestartCost = std::chrono::minutes(10);
// For weighing lost work.
constexpr int64_t kCpusPerAccelerator = 32;

bool IsLive(const Pod& pod) { return pod.assignment && pod.assignment->state != State::kTerminating; }

// The pod's subgroup, if that would no longer be whole without it, or else the pod.
Unit WithItsSubgroup(Pod& pod) {
  const Gang& gang = *pod.gang;
  if (pod.position.policy < 0) return {&pod};
  Unit subgroup;
  for (Pod* member : gang.members) {
    if (IsLive(*member) && member->position.subgroup == pod.position.subgroup) subgroup.push_back(member);
  }
  return std::cmp_greater(subgroup.size(), gang.spec.sub_groups[pod.position.policy].size) ? Unit{&pod} : subgroup;
}

// What each queue on the way up uses of what it is guaranteed, and of what it deserves of the `rebalanced` keys.
std::vector<Quantity> SafeUse(const Queue& from, const Queue& ancestor, const Keys& rebalanced, size_t keys) {
  std::vector<Quantity> use;
  for (const Queue* queue = &from; queue != &ancestor; queue = queue->parent) {
    for (size_t i = 0; i < keys && !queue->spec().guarantee.empty(); ++i) {
      use.push_back(std::min(queue->usage.used[ResourceId(i)], queue->guarantee[ResourceId(i)]));
    }
    for (const ResourceId key : rebalanced) use.push_back(std::min(queue->usage.used[key], queue->deserved[key]));
  }
  return use;
}

// Those that are deleted with it, as far as its queue answers for them.
bool GoesWith(const Pod& owned, const Pod& owner) {
  return &owned != &owner && owned.gang->queue == owner.gang->queue && !owned.traits.essential &&
         owned.Has(State::kBound);
}

Cost CostAlone(const Pod& pod, Instant now) {
  return {.protection = pod.slow_to_stop ? Protection::kSlowToStop : Protection::kNone,
          .priority = pod.gang->priority,
          .pod_priority = std::min(pod.object.spec.priority.value_or(0), pod.gang->priority),
          .lost_work = LostWork(pod, now)};
}

// Even a job that saves its work loses some each time, so each interruption buys it a longer run.
Duration Lengthened(Duration span, int64_t factor, int32_t interruptions) {
  constexpr Duration kLongest = std::chrono::years(10);
  for (; interruptions > 0 && span < kLongest; --interruptions) span *= factor;
  return span;
}

}  // namespace

Int128 LostWork(const Pod& pod, Instant now) {
  const Quantity cpu =
      std::min(workload::AmountOf(pod.shape->key.requests, workload::kCpu), Quantity::Units(1'000'000));
  const int64_t size = 1 + pod.accelerators() + (static_cast<int64_t>(cpu.nanos()) / 1'000'000 / kCpusPerAccelerator);
  // A job that has just restarted has the least to lose, and would else be chosen every time.
  const Duration restart = kRestartCost * (1 << std::min(pod.gang->evictions.all, 12));
  const Duration stopping = std::min(pod.object.spec.grace_period, kRestartCost);
  // A job that yields saves its work.
  const Duration unsaved =
      std::clamp(now - pod.started, Duration(), pod.gang->queue->yield_after.value_or(Duration::max()));
  return Int128{size} * (unsaved + restart + stopping).count();
}

bool WholeWithout(const Gang& gang, std::span<const Pod* const> pods) {
  if (gang.tally.total() - static_cast<int32_t>(pods.size()) < gang.spec.min_member) return false;
  if (gang.spec.min_task_member.empty() && gang.spec.sub_groups.empty()) return true;
  Tally tally = gang.tally;
  for (const Pod* pod : pods) tally.Add(pod->position, gang.spec, -1);
  return tally.Met(gang.spec);
}

bool Borrows(const Queue& queue, const Queue& ancestor, ResourceId key, Share share) {
  for (const Queue* each = &queue; each != &ancestor; each = each->parent) {
    // A sibling that is slow to leave keeps their parent above its share.
    const Quantity use = each->usage.used[key] + (each != &queue ? each->lingering[key] : Quantity());
    if (!each->spec().reclaimable || each->suspect || use <= (each->*share)[key]) return false;
  }
  return &queue != &ancestor;
}

bool WithinDeserved(const Queue& queue, ResourceId key, Quantity more, Share share) {
  return queue.usage.used[key] + more <= (queue.*share)[key];
}

Keys DeviceKeysThatCount(const Queue& queue, const Shape& shape, const ResourceNames& names) {
  const auto is_device = [&](ResourceId key) {
    const bool of_claims = workload::AmountOf(shape.key.nominal, key) > workload::AmountOf(shape.key.requests, key);
    return !names.IsGpu(key) && (names.IsDevice(key) || of_claims || std::ranges::count(shape.key.served, key) > 0);
  };
  Keys asked;
  for (const auto& [key, value] : shape.key.nominal) {
    if (is_device(key)) asked.push_back(key);
  }
  if (asked.empty()) return asked;
  // "memory.deviceclass/C" measures the same devices as "deviceclass/C".
  const auto same_devices = [&](ResourceId stated) {
    return std::ranges::any_of(asked, [&](ResourceId key) { return names.Name(stated).ends_with(names.Name(key)); });
  };
  Keys stated;
  for (const auto& [key, value] : queue.stated) {
    if (is_device(key) && same_devices(key)) stated.push_back(key);
  }
  // Another class may select them too.
  for (const auto& [key, value] : stated.empty() ? queue.stated : Amounts()) {
    if (names.IsDevice(key) && !names.IsGpu(key)) asked.push_back(key);
  }
  return stated.empty() ? asked : stated;
}

Keys WithGpuKeys(const Ledger& ledger, const Pod& pod, const Node* node, Keys keys) {
  if (ledger.gpu_keys().empty()) return keys;
  const Queue& queue = *pod.gang->queue;
  const Shape::Key& shape = pod.shape->key;
  const auto of_accelerators = [&](ResourceId key) {
    return ledger.names().IsAccelerator(key) || ledger.names().IsDevice(key) ||
           std::ranges::count(shape.served, key) > 0;
  };
  const auto stated = [&](ResourceId key) { return workload::FindAmount(queue.stated, key) != nullptr; };
  const auto certain = [&](const Ledger::GpuKey& key) { return workload::AmountOf(shape.nominal, key.id).positive(); };
  if (!certain(ledger.gpu_keys().front()) || std::ranges::none_of(keys, of_accelerators)) return keys;
  const bool one_model = std::any_of(ledger.gpu_keys().begin() + 1, ledger.gpu_keys().end(), certain);
  Keys own;
  Keys contested;
  for (const Ledger::GpuKey& key : ledger.gpu_keys()) {
    if (!certain(key) && (one_model || (node != nullptr && !key.nodes.Test(node->rank)))) continue;
    if (stated(key.id) || queue.guarantee[key.id].positive()) {
      own.push_back(key.id);
    } else if (key.deserved) {
      contested.push_back(key.id);
    }
  }
  if (node == nullptr) {
    own.insert(own.end(), contested.begin(), contested.end());
  } else if (own.empty() &&
             std::ranges::none_of(keys, [&](ResourceId key) { return of_accelerators(key) && stated(key); })) {
    own = std::move(contested);
  }
  if (node != nullptr && !own.empty()) {
    std::erase_if(keys, [&](ResourceId key) { return of_accelerators(key) && !stated(key); });
  }
  keys.insert(keys.end(), own.begin(), own.end());
  return keys;
}

Cost CostOfEvicting(const Ledger& ledger, const Pod& pod, Instant now) {
  Cost cost = CostAlone(pod, now);
  if (!WholeWithout(*pod.gang, std::array{&pod})) {
    cost.breaks_a_gang = true;
    cost.pod_priority = cost.priority;
    cost.lost_work *= pod.gang->live;
  }
  for (const Pod* owned : ledger.OwnedBy(pod)) {
    if (!GoesWith(*owned, pod)) continue;
    cost += CostAlone(*owned, now);
    cost.breaks_a_gang = true;
  }
  return cost;
}

void ForEachBorrower(const QueueTree& tree, const Queue& claimant, ResourceId key,
                     const std::function<bool(const Queue&)>& visit, Share share) {
  const Bitset& above = tree.AboveDeserved(key);
  for (size_t id = above.Next(0); id != Bitset::kEnd; id = above.Next(id + 1)) {
    const Queue& queue = tree.queues()[id];
    if (!queue.own.used[workload::kPods].positive() || !Borrows(queue, CommonAncestor(queue, claimant), key, share))
      continue;
    if (!visit(queue)) return;
  }
}

bool EvictionRules::IsShielded(const Candidate& candidate) const {
  if (candidate.cost.protection <= Protection::kSlowToStop || protections_.overrides()) return false;
  protections_.NoteShielded();
  return true;
}

bool EvictionRules::Lends(const Queue& queue) const {
  if (lends_.size() <= queue.id.index()) lends_.resize(queue.id.index() + 1);
  int8_t& verdict = lends_[queue.id.index()];
  if (verdict == 0) {
    const Queue& ancestor = CommonAncestor(queue, *options_.queue);
    verdict = -1;
    for (size_t i = 0; i < ledger_.names().size(); ++i) {
      if (Borrows(queue, ancestor, ResourceId(i), grounds_.share())) verdict = 1;
    }
  }
  return verdict > 0;
}

int32_t EvictionRules::DistanceOf(const Queue& queue) const {
  // With both allowed, borrowers go before the queue's own pods.
  if (&queue == options_.queue) return queue.depth + 1;
  return options_.queue->depth - CommonAncestor(queue, *options_.queue).depth;
}

std::optional<Duration> Grounds::Yield::TimeFor(const Gang& gang) const {
  constexpr int32_t kMostYields = 3;
  if (gang.evictions.yielded >= kMostYields || gang.gpus > most_gpus) return std::nullopt;
  return std::max(Lengthened(after, 4, gang.evictions.yielded),
                  Duration(least_use / std::max<int64_t>(gang.gpus, 1000)));
}

bool EvictionRules::HasRun(const Pod& pod, Duration span) const {
  if (pod.started + span <= options_.now) return true;
  protections_.RetryAt(pod.started + span);
  return false;
}

bool EvictionRules::IsPreempted(const Gang& gang) const {
  return grounds_.preempt && gang.priority < options_.gang->priority;
}

bool EvictionRules::IsCandidate(const Pod& pod) const {
  const Gang& gang = *pod.gang;
  if (gang.queue != options_.queue) {
    if (!grounds_.reclaim || !Lends(*gang.queue)) return false;
    if (!grounds_.rebalance_after) return true;
    if (gang.evictions.rebalanced > 0 && !gang.queue->yield_after) return false;
    return HasRun(pod, Lengthened(*grounds_.rebalance_after, 8, gang.evictions.rebalanced));
  }
  if (!grounds_.in_own_queue() || gang.priority > options_.gang->priority) return false;
  if (IsPreempted(gang)) return true;
  if (grounds_.spare_members) return WholeWithout(gang, std::array{&pod});
  const std::optional<Duration> span =
      grounds_.yield && gang.priority == options_.gang->priority ? grounds_.yield->TimeFor(gang) : std::nullopt;
  return span && HasRun(pod, *span);
}

Ground EvictionRules::GroundOf(const Vacancy::Entry& victim) const {
  if (!victim.borrowed.empty()) return grounds_.rebalance_after ? Ground::kRebalance : Ground::kReclaim;
  if (IsPreempted(*victim.pod->gang)) return Ground::kPreempt;
  return grounds_.yield ? Ground::kYield : Ground::kSpareMember;
}

std::optional<Cost> EvictionRules::CostOf(const Pod& pod) const {
  const Gang* gang = pod.gang;
  if (gang == nullptr || gang == options_.gang || !gang->nominated.empty()) return std::nullopt;
  const std::optional<Protection> protection = IsCandidate(pod) ? protections_.Of(pod) : std::nullopt;
  if (!protection) return std::nullopt;
  ledger_.Spend(2);
  Cost cost = CostOfEvicting(ledger_, pod, options_.now);
  cost.protection = std::max(cost.protection, *protection);
  cost.distance = DistanceOf(*gang->queue);
  return cost;
}

Cost EvictionRules::CostOfRemoved(const Vacancy::Entry& entry) const {
  Cost cost = CostAlone(*entry.pod, options_.now);
  cost.distance = DistanceOf(*entry.pod->gang->queue);
  cost.breaks_a_gang = !entry.pod->gang->whole();
  if (cost.breaks_a_gang) cost.pod_priority = cost.priority;
  cost.protection = protections_.LevelOf(*entry.pod);
  return cost;
}

bool EvictionRules::IsOwed(ResourceId key) const { return std::ranges::find(unowed_, key) == unowed_.end(); }

// False if a node that has too few free accelerators for the pod is surely short of a key that is not owed.
bool EvictionRules::IsOwedAccelerators(const Pod& pod) const {
  const ResourceNames& names = ledger_.names();
  const Shape::Key& shape = pod.shape->key;
  const auto owed = [&](ResourceId key) { return IsOwed(key); };
  if (std::ranges::any_of(ledger_.gpu_keys(), owed, &Ledger::GpuKey::id)) return true;
  const bool devices = !pod.solo && shape.feasible->least_stock > 0;
  if (devices && std::ranges::all_of(DeviceKeysThatCount(*options_.queue, *pod.shape, names), owed)) return true;
  return std::ranges::any_of(shape.requests,
                             [&](const Amount& ask) { return names.IsAccelerator(ask.key) && IsOwed(ask.key); });
}

void EvictionRules::AddBorrowers(const Pod& pod, LeadFinder& finder) {
  const bool roomy_only = !IsOwedAccelerators(pod);
  if (roomy_only && !finder.any_roomy()) return;
  const ResourceNames& names = ledger_.names();
  Keys keys = DeviceKeysThatCount(*options_.queue, *pod.shape, names);
  for (const auto& [key, value] : pod.shape->key.requests) keys.push_back(key);
  keys = WithGpuKeys(ledger_, pod, nullptr, std::move(keys));
  std::erase_if(keys, [&](ResourceId key) { return !IsOwed(key); });
  // Of a queue that borrows only accelerators, the pods that hold none are no help by themselves.
  Bitset borrowers;
  Bitset of_others;
  for (const ResourceId key : keys) {
    const bool accelerator = names.IsAccelerator(key) || names.IsDevice(key);
    ForEachBorrower(
        ledger_.queues(), *options_.queue, key,
        [&](const Queue& queue) {
          borrowers.Set(queue.id.index());
          if (!accelerator) of_others.Set(queue.id.index());
          return true;
        },
        grounds_.share());
  }
  for (size_t id = borrowers.Next(0); id != Bitset::kEnd; id = borrowers.Next(id + 1)) {
    const Queue& queue = ledger_.queues().queues()[id];
    const int32_t distance = DistanceOf(queue);
    const ResourceId held = of_others.Test(id) && finder.any_roomy() ? workload::kPods : ResourceId();
    const VictimIndex::List& list = victims_.Of(queue, held, grounds_.rebalance_after.value_or(Duration()));
    if (list.next_due) protections_.RetryAt(*list.next_due);
    const std::vector<Candidate>& candidates = *list.pods;
    ledger_.Spend(std::ssize(candidates) / 4);
    for (const Candidate& each : candidates) {
      if (!IsShielded(each) && (!grounds_.rebalance_after || IsCandidate(*each.pod)))
        finder.Add(each, distance, roomy_only);
    }
  }
}

std::vector<Lead> EvictionRules::LeadsFor(const Pod& pod) {
  LeadFinder finder(ledger_, pod);
  if (grounds_.reclaim) AddBorrowers(pod, finder);
  if (grounds_.in_own_queue()) {
    const Queue& own = *options_.queue;
    for (const Candidate& each : *victims_.Of(own, finder.any_roomy() ? workload::kPods : ResourceId()).pods) {
      ledger_.Spend(1);
      if (each.cost.protection <= Protection::kSlowToStop && IsCandidate(*each.pod))
        finder.Add(each, DistanceOf(own), false);
    }
  }
  return finder.Leads();
}

std::vector<CandidateRun> EvictionRules::HoldersUnder(const Queue& queue, ResourceId key) {
  std::vector<CandidateRun> runs;
  const auto add = [&](const Queue& each) {
    if (!each.IsUnder(queue)) return true;
    const VictimIndex::List& list = victims_.InOrder(each, key, grounds_.rebalance_after.value_or(Duration()));
    if (list.next_due) protections_.RetryAt(*list.next_due);
    runs.push_back({.pods = list.pods, .distance = DistanceOf(each)});
    return true;
  };
  if (grounds_.in_own_queue()) add(*options_.queue);
  if (grounds_.reclaim && IsOwed(key)) ForEachBorrower(ledger_.queues(), *options_.queue, key, add, grounds_.share());
  return runs;
}

bool EvictionRules::MayReclaim(const Shortage& shortage) const {
  return grounds_.reclaim && std::ranges::find_first_of(shortage.sure, unowed_) == shortage.sure.end();
}

bool EvictionRules::MayRemoveAny(const Shortage& shortage) const {
  return grounds_.in_own_queue() || MayReclaim(shortage);
}

bool EvictionRules::MayRemove(const Pod& pod, const Shortage& shortage) const {
  if (pod.gang == nullptr || pod.gang->queue == options_.queue) return pod.gang != nullptr;
  if (!MayReclaim(shortage)) return false;
  const Queue& ancestor = CommonAncestor(*pod.gang->queue, *options_.queue);
  return std::ranges::any_of(
      shortage.possible, [&](ResourceId key) { return Borrows(*pod.gang->queue, ancestor, key, grounds_.share()); });
}

Unit EvictionRules::Casualties(Pod& pod) const {
  Unit casualties = WithItsSubgroup(pod);
  const auto add_owned = [&] {
    Unit owned;
    for (const Pod* owner : casualties) {
      std::ranges::copy_if(ledger_.OwnedBy(*owner), std::back_inserter(owned),
                           [&](const Pod* each) { return GoesWith(*each, *owner); });
      if (!ledger_.OwnedBy(*owner).empty()) vacancy_.NoteOwner(*owner);
    }
    if (owned.empty()) return;
    // Owners go last, so that they are the first to be put back.
    casualties.insert(casualties.end(), owned.begin(), owned.end());
    std::ranges::sort(casualties, {}, [&](const Pod* each) {
      return std::pair(!ledger_.OwnedBy(*each).empty(), std::string_view(each->name()));
    });
    casualties.erase(std::ranges::unique(casualties).begin(), casualties.end());
  };
  add_owned();
  Unit members = casualties;
  std::erase_if(members, [&](const Pod* each) { return each->gang != pod.gang; });
  if (!WholeWithout(*pod.gang, members) && pod.gang->live > 1) {
    casualties.clear();
    std::ranges::copy_if(pod.gang->members, std::back_inserter(casualties),
                         [](const Pod* each) { return IsLive(*each); });
    add_owned();
  }
  if (!std::ranges::all_of(casualties, [&](const Pod* each) { return protections_.Of(*each).has_value(); }))
    casualties.clear();
  return casualties;
}

bool EvictionRules::Remove(Pod& pod, const Keys& short_of, bool counted) {
  const Queue& queue = *pod.gang->queue;
  const Queue& ancestor = CommonAncestor(queue, *options_.queue);
  Keys borrowed;
  if (&queue != options_.queue) {
    if (std::ranges::find_first_of(short_of, unowed_) != short_of.end()) return false;
    for (const ResourceId key : short_of) {
      if (ledger_.names().IsGpu(key)) {
        // The earlier members of the gang may have used up the queue's share of this model.
        const bool spent = options_.queue->usage.used[key] >= (options_.queue->*grounds_.share())[key];
        if (spent && options_.gang != nullptr && !grounds_.in_own_queue()) return false;
        if (pod.accelerators() > 0 && !Holds(pod, key)) continue;
      }
      if (!counted || Borrows(queue, ancestor, key, grounds_.share())) borrowed.push_back(key);
    }
    if (borrowed.empty()) return false;
  }
  const Unit casualties = Casualties(pod);
  // What goes with an owner is owed no less by the claimant than the owner is.
  const auto spared = [&](const Pod* each) { return each->gang != pod.gang && !IsCandidate(*each); };
  if (&queue == options_.queue && std::ranges::any_of(casualties, spared)) return false;
  if (casualties.empty() || (counted && !protections_.Allow(casualties, borrowed))) return false;
  protections_.Spend(casualties);
  Vacancy::Attempt attempt(vacancy_);
  const Keys rebalanced = grounds_.rebalance_after ? borrowed : Keys();
  const std::vector<Quantity> before = SafeUse(queue, ancestor, rebalanced, ledger_.names().size());
  for (Pod* casualty : casualties) vacancy_.Remove(*casualty, borrowed);
  if (counted && SafeUse(queue, ancestor, rebalanced, ledger_.names().size()) != before) return false;
  if (&queue == options_.queue && grounds_.spare_members && !IsPreempted(*pod.gang) && !pod.gang->whole()) return false;
  attempt.Keep();
  return true;
}

}  // namespace berth::core
