#include "core/engine/actions/holds.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <tuple>

#include "core/engine/gang/readiness.h"
#include "core/placement/pod_placer.h"
#include "core/placement/selection.h"

namespace berth::core {
namespace {

// So that the gang that it gave way to has its turn first.
constexpr Duration kRestAfterRevocation = std::chrono::seconds(1);

Quantity Taken(const Queue& queue, ResourceId key) { return queue.usage.used[key] + queue.usage.promised[key]; }

bool SucceedsWithout(Ledger& ledger, std::span<GangInfo* const> holders, const std::function<bool()>& succeeds) {
  const Trial trial(ledger);
  for (GangInfo* holder : holders) {
    ledger.SetAdmitted(*holder, false);
    if (!holder->nominates_placeholders()) continue;
    for (Pod* pod : holder->nominated.front()) Withdraw(ledger, *pod);
  }
  return succeeds();
}

}  // namespace

Amounts HeldWithoutPods(const GangInfo& gang) {
  Amounts held = gang.admitted ? gang.promised : Amounts();
  if (gang.nominates_placeholders()) workload::AddTo(held, gang.used.Entries());
  return held;
}

bool AnyHoldBorrows(Context& context) {
  context.ledger.queues().SettleShares();
  return std::ranges::any_of(context.holders, [](const GangInfo* holder) {
    return std::ranges::any_of(holder->promised, [&](const Amount& each) {
      return Taken(*holder->queue, each.key) > holder->queue->deserved[each.key];
    });
  });
}

std::vector<GangInfo*> HoldsAgainst(Context& context, const GangInfo& gang, bool reclaim, bool preempt) {
  if (context.holders.empty()) return {};
  const Queue& own = *gang.queue;
  Amounts owed = reclaim ? AskOf(context.ledger, NextPods(gang), false) : Amounts();
  const auto beyond = [&](const Amount& each) {
    return Taken(own, each.key) - workload::AmountOf(gang.promised, each.key) + each.value > own.deserved[each.key];
  };
  const auto stated = [&](const Amount& each) { return workload::FindAmount(own.stated, each.key) != nullptr; };
  if (std::ranges::any_of(owed, [&](const Amount& each) { return stated(each) && beyond(each); })) owed.clear();
  // An ample share of CPU is no claim to GPUs.
  const auto counts_devices = [&](const Amount& each) {
    return context.ledger.names().IsAccelerator(each.key) || context.ledger.names().IsDevice(each.key);
  };
  if (std::ranges::any_of(owed, counts_devices)) std::erase_if(owed, std::not_fn(counts_devices));
  std::erase_if(owed, beyond);
  if (owed.empty() && !preempt) return {};

  std::vector<GangInfo*> holders(context.holders.begin(), context.holders.end());
  context.ledger.Spend(4 * std::ssize(holders));
  std::ranges::stable_sort(holders, {}, [&](const GangInfo* each) {
    return std::tuple(each->queue == &own, each->priority, -each->created.time_since_epoch());
  });
  std::map<QueueId, Totals> given_up;
  std::erase_if(holders, [&](const GangInfo* holder) {
    if (holder == &gang || !holder->holds_without_pods()) return true;
    if (holder->queue == &own) return !preempt || holder->priority >= gang.priority;
    const Queue& ancestor = CommonAncestor(*holder->queue, own);
    const Amounts held = HeldWithoutPods(*holder);
    const bool borrowed = std::ranges::any_of(owed, [&](const Amount& each) {
      bool above = holder->queue != &ancestor && workload::AmountOf(held, each.key).positive();
      for (const Queue* queue = holder->queue; above && queue != &ancestor; queue = queue->parent) {
        above = queue->spec().reclaimable && !queue->suspect &&
                Taken(*queue, each.key) - given_up[queue->id][each.key] > queue->deserved[each.key];
      }
      return above;
    });
    for (const Queue* queue = holder->queue; borrowed && queue != &ancestor; queue = queue->parent)
      given_up[queue->id].Add(held);
    return !borrowed;
  });
  return holders;
}

std::vector<GangInfo*> HoldsInTheWay(Ledger& ledger, std::span<GangInfo* const> holders,
                                     const std::function<bool()>& succeeds) {
  constexpr size_t kMostReprieved = 16;
  if (holders.empty() || !SucceedsWithout(ledger, holders, succeeds)) return {};
  size_t too_few = 0;
  size_t enough = holders.size();
  while (too_few + 1 < enough) {
    const size_t half = (too_few + enough) / 2;
    (SucceedsWithout(ledger, holders.first(half), succeeds) ? enough : too_few) = half;
  }
  std::vector<GangInfo*> needed(holders.begin(), holders.begin() + static_cast<std::ptrdiff_t>(enough));
  for (size_t i = std::min(enough - 1, kMostReprieved); i-- > 0;) {
    std::vector<GangInfo*> fewer = needed;
    fewer.erase(fewer.begin() + static_cast<std::ptrdiff_t>(i));
    if (SucceedsWithout(ledger, fewer, succeeds)) needed = std::move(fewer);
  }
  return needed;
}

void RevokeHold(Context& context, GangInfo& holder) {
  context.cache.gangs().Unadmit(holder);
  holder.backoff.rest_until = context.now + kRestAfterRevocation;
}

}  // namespace berth::core
