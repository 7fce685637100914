// What a waiting gang is short of, and who has it.

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "core/constraints/node_rules.h"
#include "core/engine/actions/awaited.h"
#include "core/engine/actions/move.h"
#include "core/engine/cache/dry_run.h"
#include "core/engine/report/blockers.h"
#include "core/engine/report/user_limits.h"
#include "core/engine/report/views.h"
#include "core/placement/eligibility.h"

namespace berth::core {
namespace {

// The key under which its pods ask for accelerators: an extended resource, or else the class of a claim.
ResourceId AcceleratorKey(Context& context, const GangInfo& gang) {
  ResourceNames& names = context.ledger.names();
  const EquivalenceClass& equals = *gang.filing.equals;
  for (const PodKind& kind : context.ReachOf(equals).kinds) {
    if (kind.feasible->key.requests_accelerators) break;
    for (const devices::DemandPtr& demand : kind.feasible->key.demands) {
      for (const api::DeviceRequest& request : devices::SpecOf(*demand).requests) {
        if (request.alternatives.empty()) continue;
        const ResourceId key = names.Intern("deviceclass/" + request.alternatives.front().device_class);
        if (workload::AmountOf(equals.ask.amounts, key).positive()) return key;
      }
    }
  }
  ResourceId device;
  for (const auto& [key, value] : equals.ask.amounts) {
    if (!value.positive()) continue;
    if (names.IsAccelerator(key) && !names.IsDevice(key)) return key;
    if (!device.valid() && names.IsDeviceCount(key)) device = key;
  }
  return device;
}

// Of the resources that the nodes lacked, the one that the message lists first is the commonest.
ResourceId ScarceResource(Context& context, const GangInfo& gang, const WaitView& wait) {
  ResourceId lacked;
  size_t first = wait.message.find("devices");
  for (const auto& [name, amount] : wait.ask) {
    if (const size_t at = wait.message.find("too little " + name); at < first) {
      first = at;
      lacked = context.ledger.names().Intern(name);
    }
  }
  return lacked.valid() ? lacked : AcceleratorKey(context, gang);
}

// Zero if that shows only once its pods are placed.
Quantity NeededOf(const ResourceNames& names, const Ask& ask, ResourceId key) {
  const Quantity asked = workload::AmountOf(ask.amounts, key);
  const bool counts = names.IsDeviceCount(key) || names.IsGpu(key) || names.IsAccelerator(key);
  return asked.positive() || !counts ? asked : Quantity::Millis(ask.gpus);
}

// How much of one key there is on each node, and who has it, whether a device plugin or DRA hands it out.
class Recount {
 public:
  Recount(Ledger& ledger, ResourceId key) : ledger_(ledger), key_(key), of_devices_(ledger.names().Name(key)) {
    if (const std::string* device_class = ledger.inventory().ClassServing(of_devices_)) {
      of_devices_ = "deviceclass/" + *device_class;
    } else if (!ledger.names().IsDevice(key)) {
      of_devices_.clear();
    }
  }

  // Nothing where that cannot be counted, as for devices that any number of claims may share.
  std::optional<Quantity> TotalOn(const Node& node) {
    devices::Inventory& inventory = ledger_.inventory();
    if (!ByDevices(node)) return node.allocatable[key_];
    const std::array ids = {node.id};
    if (ledger_.names().IsGpu(key_)) {
      return workload::AmountOf(node.GpusIn(node.allocatable.Entries()), key_) + In(inventory.GpuTotals(ids));
    }
    if (inventory.Totals().contains(of_devices_) && (!inventory.HasSharedPools() || inventory.Stock(node.id).total > 0))
      return In(inventory.Totals()) - In(inventory.TotalsWithout(ids));
    return inventory.Stock(node.id).total > 0 || inventory.HasSharedPools() ? std::nullopt : std::optional(Quantity());
  }

  // What the pod has of the node's total, or with `as_quota` what its queue pays. A shared claim counts once.
  Quantity HeldBy(const Pod& pod, bool as_quota) {
    const Node& node = *pod.assignment->node;
    const Amounts& requests = pod.shape->key.requests;
    Quantity amount = workload::AmountOf(node.GpusIn(requests), key_);
    if (as_quota || !ByDevices(node)) amount += workload::AmountOf(requests, key_);
    for (const Claim* claim : pod.claims) {
      if (!claim->allocation || !counted_.insert(claim).second) continue;
      const Allocation& allocation = *claim->allocation;
      if (as_quota) amount += workload::AmountOf(allocation.charges, key_);
      if (!as_quota && ByDevices(node))
        amount += In(ledger_.inventory().Charges(*allocation.demand, *allocation.result));
    }
    return amount;
  }

  // What is taken of the node's total, also by claims that no pod uses.
  Quantity TakenOn(const Node& node) {
    if (!ByDevices(node)) return node.used[key_];
    devices::Inventory& inventory = ledger_.inventory();
    Quantity taken = workload::AmountOf(node.GpusIn(node.used.Entries()), key_);
    for (const Claim* claim : node.claims) {
      const Allocation& allocation = *claim->allocation;
      taken += In(inventory.Charges(*allocation.demand, *allocation.result)) -
               In(inventory.ChargesBeyondTotals(*allocation.demand, *allocation.result));
    }
    return taken;
  }

 private:
  [[nodiscard]] bool ByDevices(const Node& node) const {
    return !of_devices_.empty() && !node.listed.Test(key_.index());
  }
  [[nodiscard]] Quantity In(const api::ResourceList& list) const {
    const Quantity* amount = Find(list, of_devices_);
    return amount != nullptr ? *amount : Quantity();
  }

  Ledger& ledger_;
  ResourceId key_;
  // The key that devices count under. Empty if none do.
  std::string of_devices_;
  // Only for lookup.
  std::set<const Claim*> counted_;
};

// Those that its pods could use and that have any of the key. Sets how many they are, and what they have free.
std::vector<const Node*> CountNodes(Context& context, const GangInfo& gang, ResourceId key, Diagnosis& diagnosis) {
  Ledger& ledger = context.ledger;
  const std::vector<PodKind>& kinds = context.ReachOf(*gang.filing.equals).kinds;
  const auto has_gpus = [](const PodKind& kind) { return kind.gpus.positive(); };
  // A launcher without GPUs may run where the workers may not.
  const bool of_workers = IsOfAccelerators(ledger.names(), key) && std::ranges::any_of(kinds, has_gpus);
  Bitset usable;
  for (const PodKind& kind : kinds) {
    if (of_workers && !has_gpus(kind)) continue;
    usable |= Survey(ledger, *kind.feasible, context.StartTerms().exclusive_accelerators).nodes;
  }
  Recount recount(ledger, key);
  std::vector<const Node*> nodes;
  diagnosis.free = Quantity();
  for (const Node* node : ledger.nodes()) {
    if (!node->open || !usable.Test(node->rank)) continue;
    const std::optional<Quantity> total = recount.TotalOn(*node);
    if (total && !total->positive()) continue;
    nodes.push_back(node);
    if (!total) diagnosis.free.reset();
    if (diagnosis.free) *diagnosis.free += std::max(*total - recount.TakenOn(*node), Quantity());
  }
  diagnosis.nodes = nodes.size();
  return nodes;
}

// Returns the pods that hold any.
std::vector<const Pod*> CountHolders(Context& context, const std::vector<const Node*>& nodes, const Queue* under,
                                     ResourceId key, Diagnosis& diagnosis) {
  StringMap<Diagnosis::Holder> holders;
  std::vector<const Pod*> pods;
  Recount recount(context.ledger, key);
  for (const Node* node : nodes) {
    for (const Pod* pod : node->pods) {
      if (under != nullptr && (pod->gang == nullptr || !pod->gang->queue->IsUnder(*under))) continue;
      // What it gives to a nominated pod is counted with that one.
      if (pod->Has(State::kTerminating) && pod->evicted && pod->evicted->for_gang) continue;
      const Quantity amount = recount.HeldBy(*pod, under != nullptr);
      if (!amount.positive()) continue;
      const std::string name = pod->gang != nullptr ? pod->gang->name() : pod->object.meta.key();
      Diagnosis::Holder& holder = holders[name];
      holder = {.name = pod->gang != nullptr ? GangInfo::Of(*pod->gang).title() : name,
                .queue = pod->gang != nullptr ? pod->gang->queue->name : "",
                .amount = holder.amount + amount,
                .since = holder.name.empty() ? pod->started : std::min(holder.since, pod->started),
                .without_pods = holder.without_pods};
      if (pod->gang != nullptr && GangInfo::Of(*pod->gang).nominates_placeholders()) holder.without_pods += amount;
      diagnosis.in_use += amount;
      pods.push_back(pod);
    }
  }
  for (const GangInfo* gang : context.holders) {
    const Quantity amount = workload::AmountOf(gang->promised, key);
    if (!amount.positive() || (under != nullptr && !gang->queue->IsUnder(*under))) continue;
    Diagnosis::Holder& holder = holders[gang->name()];
    if (holder.name.empty())
      holder = {
          .name = gang->title(), .queue = gang->queue->name, .since = gang->backoff.since.value_or(gang->created)};
    holder.amount += amount;
    holder.without_pods += amount;
  }
  for (auto& [name, holder] : holders) diagnosis.holders.push_back(std::move(holder));
  std::ranges::stable_sort(diagnosis.holders, std::greater(), &Diagnosis::Holder::amount);
  return pods;
}

void FindCordons(Context& context, const GangInfo& gang, Diagnosis& diagnosis) {
  const EquivalenceClass& equals = *gang.filing.equals;
  for (const Node* node : context.ledger.nodes()) {
    const auto selects = [&](const PodKind& kind) { return Selects(kind.feasible->key.rules, *node->object); };
    if (!node->in_pool || std::ranges::none_of(context.ReachOf(equals).kinds, selects)) continue;
    diagnosis.selected_nodes.push_back(node->name());
    if (equals.ask.gpus == 0) continue;
    for (const devices::DeviceState& device : context.ledger.inventory().Survey(node->id)) {
      if (device.taint)
        diagnosis.cordons.push_back({.node = node->name(), .device = device.id, .taint = device.taint->key});
    }
  }
}

// Under the limit that leaves its user least.
void AddOwnJobs(Context& context, const GangInfo& gang, Diagnosis& diagnosis) {
  const Queue* under = nullptr;
  Quantity least;
  for (const Queue* queue = gang.queue; queue != nullptr; queue = queue->parent) {
    if (!queue->limits.max_gpus_per_user) continue;
    const Quantity left = LeftToUser(context, *queue, gang.user);
    if (under != nullptr && left >= least) continue;
    under = queue;
    least = left;
  }
  const ResourceId key = AcceleratorKey(context, gang);
  if (under == nullptr || !key.valid()) return;
  diagnosis.user_limited = true;
  diagnosis.limiting_queue = under->name;
  diagnosis.resource = context.ledger.names().Name(key);
  diagnosis.needed = Quantity::Millis(gang.filing.equals->ask.gpus);
  diagnosis.free = std::max(least, Quantity());
  for (const auto& [name, other] : context.cache.gangs().all()) {
    const Metered& held = other.metered;
    if (held.granted.gpus == 0 || held.user != gang.user || !other.queue->IsUnder(*under)) continue;
    diagnosis.holders.push_back({.name = other.title(),
                                 .queue = held.queue,
                                 .amount = Quantity::Millis(held.granted.gpus),
                                 .since = held.since.value_or(other.created),
                                 .without_pods = Quantity::Millis(held.granted.gpus - other.gpus)});
    diagnosis.in_use += diagnosis.holders.back().amount;
  }
  std::ranges::stable_sort(diagnosis.holders, std::greater(), &Diagnosis::Holder::amount);
}

void AddShortage(Context& context, const GangInfo& gang, Diagnosis& diagnosis) {
  Ledger& ledger = context.ledger;
  const EquivalenceClass& equals = *gang.filing.equals;
  const Refusal& verdict = equals.sleep->verdict;
  const bool lacks_nodes = verdict.kind == Refusal::Kind::kNoRoom || verdict.kind == Refusal::Kind::kNeverFits;
  if (lacks_nodes) FindCordons(context, gang, diagnosis);
  if (!verdict.limit && !lacks_nodes) return;
  const ResourceId key = verdict.limit ? verdict.limit->key : ScarceResource(context, gang, diagnosis.wait);
  if (!key.valid()) return;
  diagnosis.resource = ledger.names().Name(key);
  diagnosis.needed = NeededOf(ledger.names(), equals.ask, key);

  std::vector<const Pod*> holders;
  if (lacks_nodes) {
    holders = CountHolders(context, CountNodes(context, gang, key, diagnosis), nullptr, key, diagnosis);
  } else {
    const Queue* under = verdict.limit->queue;
    diagnosis.limiting_queue = under->name;
    holders = CountHolders(context, {ledger.nodes().begin(), ledger.nodes().end()}, under, key, diagnosis);
    const std::optional<Limit> limit = ledger.queues().Room(
        {.queue = gang.queue, .promised = &gang.promised, .pinned = verdict.limit->kind == Limit::Kind::kPinned}, key);
    if (limit) diagnosis.free = std::max(limit->room, Quantity());
  }
  if (!equals.hopeless()) ExplainEviction(context, gang, holders, key, diagnosis);
}

std::optional<Diagnosis::Ranking> RankingOf(Context& context, const GangInfo& gang) {
  if (gang.filing.rank.elastic || context.order.IsByCreation(*gang.queue)) return std::nullopt;
  const Ask& ask = gang.filing.equals->ask;
  const std::optional<RunTime> run = context.order.RunTimeOf(gang, ask);
  return Diagnosis::Ranking{
      .held_gpus = static_cast<double>(context.history.GrantedTo(gang.queue->name, gang.user).gpus) / 1000,
      .recent_gpus = context.history.RecentGpus(gang.queue->name, gang.user, context.now),
      .expected_length = run ? std::optional(run->length) : std::nullopt,
      .learnt = run && run->learnt,
      .would_borrow = context.ledger.queues().WouldBorrow(*gang.queue, ask.amounts)};
}

// By those that have agreed if they are enough, and else by any.
std::vector<Diagnosis::Move> MovesFor(Context& context, GangInfo& gang) {
  const EquivalenceClass& equals = *gang.filing.equals;
  const auto free = [&](const Amount& each) { return context.ledger.queues().IsFree(each); };
  if (gang.whole() || equals.key->podless || !std::ranges::all_of(equals.ask.amounts, free)) return {};
  const Terms terms = context.StartTerms(gang, equals.ask);
  std::optional<DryRun> dry_run;
  if (equals.has_pod_sets()) dry_run.emplace(context.cache, gang);
  std::vector<Diagnosis::Move> moves;
  for (const bool as_if_agreed : {false, true}) {
    const Trial trial(context.ledger);
    Mover mover(context, as_if_agreed);
    const std::optional<RoomPlan> plan = mover.Plan(gang, terms);
    if (!plan) continue;
    std::map<GangInfo*, Unit, GangsByKey> by_gang;
    for (const Victim& victim : plan->victims) by_gang[&GangInfo::Of(*victim.pod->gang)].push_back(victim.pod);
    for (const auto& [moved, pods] : by_gang) {
      std::set<std::string> from;
      for (const Pod* pod : pods) from.insert(pod->assignment->node->name());
      const std::set<std::string> to = mover.Destinations(*moved);
      moves.push_back({.name = moved->title(),
                       .ns = moved->key.ns,
                       .queue = moved->queue->name,
                       .user = moved->user,
                       .from = {from.begin(), from.end()},
                       .to = {to.begin(), to.end()},
                       .movable = std::ranges::all_of(pods, [](const Pod* pod) { return IsMovable(*pod); })});
    }
    break;
  }
  return moves;
}

}  // namespace

std::optional<Diagnosis> DiagnosisOf(Context& context, GangInfo& gang) {
  std::optional<WaitView> wait = WaitOf(context, gang);
  if (!wait) return std::nullopt;
  Diagnosis diagnosis{.wait = *std::move(wait)};
  context.scheduling_queue.Walk(*gang.queue, [&](const GangInfo& each) {
    if (each.filing.equals->stands_aside()) return true;
    ++diagnosis.line_length;
    if (&each == &gang) diagnosis.wait.place = diagnosis.line_length;
    return true;
  });
  for (const auto& [pod, due] : gang.nominated.empty() ? std::vector<AwaitedPod>() : AwaitedPods(context, gang)) {
    diagnosis.awaited.push_back(
        {.pod = pod->object.meta.key(),
         .queue = pod->gang != nullptr ? pod->gang->queue->name : "",
         .cause = pod->under_notice() ? "has notice to save its work, and may run" : "is stopping, and may take",
         .until = due});
  }
  if (gang.filing.equals == nullptr || !gang.filing.equals->sleep) return diagnosis;
  const Refusal& verdict = gang.filing.equals->sleep->verdict;
  diagnosis.ranking = RankingOf(context, gang);
  if (verdict.kind == Refusal::Kind::kNoRoom && !verdict.limit) diagnosis.moves = MovesFor(context, gang);
  AwaitsOwnJobs(*gang.filing.equals) ? AddOwnJobs(context, gang, diagnosis) : AddShortage(context, gang, diagnosis);
  return diagnosis;
}

}  // namespace berth::core
