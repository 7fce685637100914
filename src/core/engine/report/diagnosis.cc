// What a waiting gang is short of, and who has it.

#include <algorithm>
#include <set>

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

}  // namespace

std::optional<Diagnosis> DiagnosisOf(Context& context, const GangInfo& gang) {
  std::optional<WaitView> wait = WaitOf(context, gang);
  if (!wait) return std::nullopt;
  Ledger& ledger = context.ledger;
  Diagnosis diagnosis{.wait = *std::move(wait)};
  for (const GangInfo* each : context.scheduling_queue.Of(*gang.queue)) {
    if (each->filing.equals->stands_aside()) continue;
    ++diagnosis.line_length;
    if (each == &gang) diagnosis.wait.place = diagnosis.line_length;
  }
  if (gang.filing.equals == nullptr || !gang.filing.equals->sleep) return diagnosis;
  const Refusal& verdict = gang.filing.equals->sleep->verdict;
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
