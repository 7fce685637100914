#include "core/engine/actions/verdict.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/constraints/topology.h"
#include "core/engine/gang/readiness.h"
#include "core/eviction/outlook.h"
#include "core/placement/selection.h"

namespace berth::core {
namespace {

bool AnyPinned(const GangInfo& gang) {
  return std::ranges::any_of(gang.waiting,
                             [](const auto& entry) { return (*entry.second.pods.begin())->shape->key.pinned; });
}

std::optional<Refusal> OverQuota(Ledger& ledger, const GangInfo& gang, const Amounts& ask, bool pinned) {
  for (const Amount& each : ask) {
    if (const Queue* queue = CeilingBelow(*gang.queue, each)) {
      return OverLimit({.queue = queue, .key = each.key}, each.value, ledger.names());
    }
  }
  const Asker asker{.queue = gang.queue, .promised = &gang.promised, .pinned = pinned};
  for (const auto& [key, value] : ask) {
    const std::optional<Limit> limit = ledger.queues().Room(asker, key);
    if (limit && value > limit->room && limit->kind != Limit::Kind::kClusterWithheld) {
      return OverLimit(*limit, value, ledger.names());
    }
  }
  return std::nullopt;
}

// A resource of which all the nodes together have too little free.
std::optional<EquivalenceClass::Threshold> Scarcity(Ledger& ledger, const Unit& pods) {
  Totals ask;
  Quantity devices;
  for (const Pod* pod : pods) {
    const FeasibleNodes& feasible = *pod->shape->key.feasible;
    if (!pod->solo && feasible.epoch == ledger.epoch()) devices += Quantity::Millis(feasible.least_stock);
    if (!pod->shape->key.served.empty()) return std::nullopt;
    ask.Add(pod->shape->key.requests);
  }
  if (devices > ledger.index().free_accelerators()) return EquivalenceClass::Threshold{.needed = devices};
  std::optional<EquivalenceClass::Threshold> threshold;
  for (const auto& [key, value] : ask.Entries()) {
    if (value > ledger.index().free()[key]) threshold = {.gauge = {.key = key}, .needed = value};
  }
  return threshold;
}

// Left by a start that was cut short. Its devices are in the way of the other members until it is released.
bool HasStrandedClaim(const Pod* pod) {
  return pod->blocker &&
         std::ranges::any_of(pod->claims, [](const Claim* claim) { return claim->allocation && claim->users == 0; });
}

// The pods of later steps are not placed beforehand, so only their sum shows that they can never run.
std::optional<Refusal> WhyLaterStepNeverFits(Ledger& ledger, const GangInfo& gang) {
  if (!gang.staged() || gang.pod_sets->stages->later.empty()) return std::nullopt;
  for (const auto& [key, least] : gang.min_resources) {
    if (ledger.names().IsGpu(key) || least <= ledger.queues().Capacity(key).value_or(least)) continue;
    // The capacity leaves out closed nodes and what other schedulers' pods have, which may come back.
    const std::string& name = ledger.names().Name(key);
    const std::string* device_class = ledger.inventory().ClassServing(name);
    const api::ResourceList& devices = ledger.inventory().Totals();
    const Quantity* of_devices = Find(devices, device_class != nullptr ? "deviceclass/" + *device_class : name);
    Quantity total = of_devices != nullptr ? *of_devices : Quantity();
    for (const Node* node : ledger.nodes()) total += node->allocatable[key];
    if (least <= total) continue;
    return Refusal{
        .kind = Refusal::Kind::kNeverFits,
        .message = fmt::format("the job would not fit even if the cluster were empty: its largest step needs "
                               "{} {}, and the nodes have {}",
                               least.ToString(), name, total.ToString())};
  }
  return std::nullopt;
}

}  // namespace

EquivalenceClass::Sleep SleepUnder(const GangInfo& gang, Refusal refusal) {
  EquivalenceClass::Sleep sleep{.verdict = std::move(refusal)};
  if (const std::optional<Limit>& limit = sleep.verdict.limit) {
    sleep.threshold = {.gauge = {.queue = gang.queue, .key = limit->key, .pinned = limit->kind == Limit::Kind::kPinned},
                       .needed = sleep.verdict.needed - workload::AmountOf(gang.promised, limit->key)};
  }
  return sleep;
}

EquivalenceClass::Sleep Diagnose(Context& context, const GangInfo& gang, Refusal refusal) {
  Ledger& ledger = context.ledger;
  const bool for_minimum = !gang.whole();
  if ((refusal.kind != Refusal::Kind::kNoRoom && refusal.kind != Refusal::Kind::kQuota) ||
      (!for_minimum && gang.waiting.size() > 1)) {
    return {.verdict = std::move(refusal)};
  }
  const Unit pods = NextPods(gang);
  // With unlike pods to choose from, no one selection shows what the gang needs at the least.
  size_t waiting = 0;
  for (const auto& [key, batch] : gang.waiting) waiting += batch.pods.size();
  const bool ask_is_certain = gang.waiting.size() == 1 || waiting == pods.size();

  if (std::optional<Refusal> over = OverQuota(ledger, gang, AskOf(ledger, pods, true), AnyPinned(gang));
      over && over->limit) {
    const Amount needed{.key = over->limit->key, .value = over->needed};
    over->message += fmt::format("; the {} needs {}", pods.size() == 1 ? "pod" : "job", needed.value.ToString());
    if (!ask_is_certain) return {.verdict = *std::move(over)};
    if (CeilingBelow(*gang.queue, needed) != nullptr) return {.verdict = *std::move(over), .hopeless = true};
    return SleepUnder(gang, *std::move(over));
  }
  if (!refusal.limit && !pods.empty()) {
    const std::optional<Limit> ahead =
        DeviceLimitAhead(ledger, ask_is_certain ? pods : Unit{pods.front()}, context.StartTerms());
    if (ahead) refusal = OverLimit(*ahead, ahead->room, ledger.names());
  }
  // The bound was met part of the way through the gang, so it is not known how much room is enough.
  if (refusal.limit) {
    refusal.needed = std::max(refusal.needed, workload::AmountOf(AskOf(ledger, pods, true), refusal.limit->key));
    return {.verdict = std::move(refusal)};
  }
  std::optional<EquivalenceClass::Threshold> threshold =
      ask_is_certain && !refusal.reserved ? Scarcity(ledger, pods) : std::nullopt;
  return {.verdict = std::move(refusal), .threshold = threshold};
}

std::optional<uint64_t> NeighbourState(Ledger& ledger, const GangInfo& gang) {
  if (gang.phase != Phase::kQueued) return std::nullopt;
  uint64_t state = 0;
  for (const auto& [key, batch] : gang.waiting) {
    const Pod& pod = **batch.pods.begin();
    if (pod.solo) return std::nullopt;
    state = Scramble(state + ledger.neighbours().Prepare(pod.object).state());
  }
  return state;
}

void CheckEmptyCluster(Context& context, EquivalenceClass& equals, EquivalenceClass::Sleep& sleep) {
  const uint64_t epoch = context.ledger.epoch();
  if (equals.head().whole() || sleep.verdict.kind != Refusal::Kind::kNoRoom || equals.feasible_in == epoch) return;
  if (equals.head().summary.blocked > 0 && std::ranges::any_of(equals.head().members, HasStrandedClaim)) return;
  std::optional<Refusal> never = WhyNeverFits(context.ledger, equals.head(), context.StartTerms());
  if (!never) never = WhyLaterStepNeverFits(context.ledger, equals.head());
  if (never) {
    sleep = {.verdict = *std::move(never), .hopeless = true};
  } else {
    equals.feasible_in = epoch;
  }
}

}  // namespace berth::core
