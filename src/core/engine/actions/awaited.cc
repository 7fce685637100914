#include "core/engine/actions/awaited.h"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <tuple>

#include "core/eviction/vacancy.h"

namespace berth::core {
namespace {

Instant DueOf(const Pod& pod, const Context& context) {
  const Instant deleted = pod.object.meta.deleted.value_or(Instant::max());
  if (!pod.evicted) return pod.object.meta.deleted.value_or(context.now);
  if (pod.object.meta.deleted && !pod.evicted->cuts_grace) return deleted;
  Duration grace = pod.object.spec.grace_period;
  if (pod.evicted->cuts_grace) grace = std::min(grace, context.policy.max_reclaim_delay.value_or(grace));
  const Instant from = pod.warning ? std::max(pod.warning->due, pod.evicted->at) : pod.evicted->at;
  return std::min(deleted, from + grace);
}

}  // namespace

std::vector<AwaitedPod> AwaitedPods(Context& context, const GangInfo& gang) {
  std::vector<AwaitedPod> awaited;
  Bitset seen;
  const auto look_at = [&](const Node& node, bool taken) {
    if (node.leavers == 0 || seen.Test(node.id.index())) return;
    seen.Set(node.id.index());
    for (const Pod* pod : node.pods) {
      const bool for_it = pod->evicted && pod->evicted->for_gang && *pod->evicted->for_gang == gang.key;
      if (pod->Has(State::kTerminating) && (taken || for_it)) awaited.push_back({pod, DueOf(*pod, context)});
    }
  };
  for (const Unit& unit : gang.nominated) {
    for (const Pod* pod : unit) {
      if (IsStillTaken(context.ledger, *pod)) look_at(*pod->assignment->node, true);
    }
  }
  // Pods that were evicted for the sake of a quota may be anywhere.
  const Bitset& vacating = context.ledger.vacating();
  for (size_t id = awaited.empty() ? vacating.Next(0) : Bitset::kEnd; id != Bitset::kEnd; id = vacating.Next(id + 1)) {
    if (const Node* node = context.ledger.FindNode(NodeId(id))) look_at(*node, false);
  }
  std::ranges::sort(awaited, {}, [](const AwaitedPod& each) {
    return std::tie(each.pod->object.meta.ns, each.pod->object.meta.name);
  });
  return awaited;
}

std::string DescribeAwaited(Context& context, const GangInfo& gang) {
  constexpr size_t kMostNames = 3;
  const std::vector<AwaitedPod> awaited = AwaitedPods(context, gang);
  if (awaited.empty()) return "Starting soon: waiting for the resources of stopped pods to be released";
  std::vector<std::string> names;
  Instant due;
  bool evicted = false;
  for (const AwaitedPod& each : awaited) {
    if (each.pod->object.meta.ns == gang.key.ns && names.size() < kMostNames) names.push_back(each.pod->name());
    due = std::max(due, each.due);
    evicted = evicted || each.pod->evicted;
  }
  const std::string listed = names.empty() ? ""
                                           : fmt::format(" ({}{})", fmt::join(names, ", "),
                                                         names.size() < awaited.size() ? " and others" : "");
  return fmt::format("Starting soon: waiting for {} {}pod{}{} to stop, by {} at the latest", awaited.size(),
                     evicted ? "evicted " : "", awaited.size() == 1 ? "" : "s", listed,
                     FormatTime(std::chrono::ceil<std::chrono::seconds>(due)));
}

}  // namespace berth::core
