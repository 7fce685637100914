// What a waiting gang is short of, and who has it.

#include <algorithm>
#include <map>
#include <set>

#include "core/engine/actions/move.h"
#include "core/engine/cache/dry_run.h"
#include "core/engine/report/views.h"

namespace berth::core {
namespace {

// Of the resources that the nodes lacked, the one that the message lists first is the commonest.
std::string ScarceResource(const WaitView& wait, ResourceNames& names) {
  std::string lacked;
  std::string device;
  size_t first = wait.message.find("devices");
  for (const auto& [name, amount] : wait.ask) {
    const ResourceId key = names.Intern(name);
    if (device.empty() && (names.IsDeviceCount(key) || names.IsAccelerator(key))) device = name;
    if (const size_t at = wait.message.find("too little " + name); at < first) {
      first = at;
      lacked = name;
    }
  }
  return lacked.empty() ? device : lacked;
}

// All nodes, if its pods neither exist nor are described.
std::vector<const Node*> UsableNodes(Ledger& ledger, const GangInfo& gang, ResourceId key) {
  std::vector<const FeasibleNodes*> feasibles;
  const auto add = [&](const Shape::Key& shape) {
    const bool asks = workload::AmountOf(shape.nominal, key).positive();
    if (asks && shape.feasible->epoch == ledger.epoch()) feasibles.push_back(shape.feasible.get());
  };
  for (const auto& [batch_key, batch] : gang.waiting) add((*batch.pods.begin())->shape->key);
  for (const auto& shape : gang.filing.equals->placeholder_shapes) add(shape->key);
  std::vector<const Node*> nodes;
  for (const Node* node : ledger.nodes()) {
    const auto allows = [&](const FeasibleNodes* feasible) { return feasible->nodes.Test(node->rank); };
    if (feasibles.empty() ? node->open : std::ranges::any_of(feasibles, allows)) nodes.push_back(node);
  }
  return nodes;
}

void CountHolders(const Context& context, const std::vector<const Node*>& nodes, const Queue* under, ResourceId key,
                  Diagnosis& diagnosis) {
  StringMap<Diagnosis::Holder> holders;
  std::set<const Claim*> counted;
  for (const Node* node : nodes) {
    for (const Pod* pod : node->pods) {
      if (under != nullptr && (pod->gang == nullptr || !pod->gang->queue->IsUnder(*under))) continue;
      Quantity amount = workload::AmountOf(pod->shape->key.requests, key);
      amount += workload::AmountOf(node->GpusIn(pod->shape->key.requests), key);
      for (const Claim* claim : pod->claims) {
        if (claim->allocation && counted.insert(claim).second)
          amount += workload::AmountOf(claim->allocation->charges, key);
      }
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
}

std::optional<Quantity> FreeOn(Ledger& ledger, const std::vector<const Node*>& nodes, ResourceId key, Quantity in_use) {
  Quantity free;
  if (!ledger.names().IsDevice(key)) {
    for (const Node* node : nodes) free += std::max(node->Free(key), Quantity());
    return free;
  }
  // Devices are counted by class for the cluster as a whole only.
  const std::optional<Quantity> capacity = ledger.queues().Capacity(key);
  const auto has_devices = [&](const Node* node) { return ledger.inventory().Stock(node->id).total > 0; };
  if (!capacity || std::ranges::count_if(nodes, has_devices) != std::ranges::count_if(ledger.nodes(), has_devices)) {
    return std::nullopt;
  }
  return std::max(*capacity - in_use, Quantity());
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
  Ledger& ledger = context.ledger;
  Diagnosis diagnosis{.wait = *std::move(wait)};
  context.scheduling_queue.Walk(*gang.queue, [&](const GangInfo& each) {
    if (each.filing.equals->stands_aside()) return true;
    ++diagnosis.line_length;
    if (&each == &gang) diagnosis.wait.place = diagnosis.line_length;
    return true;
  });
  if (gang.filing.equals == nullptr || !gang.filing.equals->sleep) return diagnosis;
  const Refusal& verdict = gang.filing.equals->sleep->verdict;
  diagnosis.ranking = RankingOf(context, gang);
  if (verdict.kind == Refusal::Kind::kNoRoom && !verdict.limit) diagnosis.moves = MovesFor(context, gang);
  const bool lacks_room = verdict.kind == Refusal::Kind::kNoRoom || verdict.kind == Refusal::Kind::kNeverFits;
  if (verdict.limit) {
    diagnosis.resource = ledger.names().Name(verdict.limit->key);
  } else if (lacks_room) {
    diagnosis.resource = ScarceResource(diagnosis.wait, ledger.names());
  }
  if (diagnosis.resource.empty()) return diagnosis;
  const ResourceId key = ledger.names().Intern(diagnosis.resource);
  const Quantity* asked = Find(diagnosis.wait.ask, diagnosis.resource);
  diagnosis.needed = asked != nullptr ? *asked : verdict.needed;

  if (verdict.limit && !lacks_room) {
    diagnosis.limiting_queue = verdict.limit->queue->name;
    CountHolders(context, {ledger.nodes().begin(), ledger.nodes().end()}, verdict.limit->queue, key, diagnosis);
    const std::optional<Limit> limit = ledger.queues().Room(
        {.queue = gang.queue, .promised = &gang.promised, .pinned = verdict.limit->kind == Limit::Kind::kPinned}, key);
    if (limit) diagnosis.free = std::max(limit->room, Quantity());
    return diagnosis;
  }
  const std::vector<const Node*> nodes = UsableNodes(ledger, gang, key);
  diagnosis.nodes = nodes.size();
  CountHolders(context, nodes, nullptr, key, diagnosis);
  diagnosis.free = FreeOn(ledger, nodes, key, diagnosis.in_use);
  return diagnosis;
}

}  // namespace berth::core
