#include "core/engine/gang/readiness.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/placement/selection.h"
#include "model/workload/steering.h"

namespace berth::core {
namespace {

std::optional<std::string> QueueObjection(const GangInfo& gang) {
  const Queue& queue = *gang.queue;
  if (!queue.exists) return fmt::format("queue \"{}\" does not exist", queue.name);
  if (queue.broken != nullptr) {
    return fmt::format("queue \"{}\" is invalid: {}", queue.broken->name, queue.broken->problem);
  }
  if (queue.closed != nullptr) return fmt::format("queue \"{}\" is closed", queue.closed->name);
  const Tenancy& tenancy = gang.tenancy;
  const bool started_here = tenancy.started_in == &queue;
  if (!queue.children.empty() && !started_here)
    return fmt::format("queue \"{}\" has child queues; submit to one of them", queue.name);
  const bool replaces_pods = started_here && gang.live > 0 && (!gang.whole() || gang.live < tenancy.most_live);
  if (tenancy.closed_to_it != nullptr && !replaces_pods) {
    return fmt::format("queue \"{}\" takes no work from namespace \"{}\"", tenancy.closed_to_it->name, gang.key.ns);
  }
  for (const Queue* each = &queue; each != nullptr; each = each->parent) {
    const QueueLimits& limits = each->limits;
    const int32_t priority = std::max(
        gang.priority, gang.summary.priorities.empty() ? gang.priority : gang.summary.priorities.rbegin()->first);
    if (limits.max_priority && priority > *limits.max_priority) {
      return fmt::format("the job's priority is {}, and queue \"{}\" allows {}", priority, each->name,
                         *limits.max_priority);
    }
  }
  return std::nullopt;
}

std::optional<std::string> TopologyObjection(const GangInfo& gang, const Network& network) {
  if (!gang.spec.problem.empty()) return gang.spec.problem;
  const auto objection = [&](const std::optional<api::NetworkTopology>& topology) -> std::optional<std::string> {
    const Result<int32_t> tier = Binds(topology) ? network.HighestTier(*topology) : kAnyTier;
    if (tier) return std::nullopt;
    return "the job's hard networkTopology cannot be met: " + tier.error().message;
  };
  for (const api::SubGroupPolicy& policy : gang.spec.sub_groups) {
    if (const std::optional<std::string> cause = objection(policy.topology)) {
      return fmt::format("subgroup {}: {}", policy.name, *cause);
    }
  }
  return objection(gang.spec.topology);
}

// A crash between the writes for a gang leaves claims reserved for pods that are not bound.
bool IsHalfWritten(const Pod& pod) {
  return std::ranges::any_of(pod.claims, [&](const Claim* claim) {
    return claim->object &&
           std::ranges::count(claim->object->reserved_for, pod.object.meta.uid, &api::Consumer::uid) > 0;
  });
}

}  // namespace

std::optional<Refusal> Objection(const GangInfo& gang, const Network& network) {
  if (gang.object && workload::IsHeld(gang.object->meta)) return OnHold();
  if (!gang.members.empty() && (*gang.members.begin())->membership.held) return OnHold();
  if (gang.members.size() == 1 && !gang.object && workload::IsHeld((*gang.members.begin())->object.meta))
    return OnHold();
  if (gang.is_group() && !gang.object && !gang.members.empty() && (*gang.members.begin())->membership.minimum.empty()) {
    return Refusal{.kind = Refusal::Kind::kIncomplete,
                   .message = fmt::format("PodGroup \"{}\" does not exist", gang.key.name)};
  }
  if (!gang.object && !gang.summary.bad_minimum.empty()) {
    return Refusal{.kind = Refusal::Kind::kIncomplete, .message = gang.summary.bad_minimum};
  }
  if (std::optional<std::string> objection = TopologyObjection(gang, network)) {
    return Refusal{.kind = Refusal::Kind::kUnsupported, .message = *std::move(objection)};
  }
  std::optional<std::string> objection = QueueObjection(gang);
  if (!objection) return std::nullopt;
  return Refusal{.kind = Refusal::Kind::kQueue, .message = *std::move(objection)};
}

std::optional<Refusal> Incompleteness(const GangInfo& gang) {
  if (gang.whole()) return std::nullopt;
  Tally tally = gang.tally;
  if (gang.spec.sub_groups.empty()) {
    for (const auto& [key, batch] : gang.waiting) {
      tally.Add(key.position, gang.spec, static_cast<int32_t>(batch.pods.size()));
    }
  } else {
    tally = SelectMinimum(gang, WaitingUnits(gang, UnitOrder::kByName, INT64_MAX)).tally;
  }
  if (tally.Met(gang.spec)) return std::nullopt;
  std::string message = fmt::format("only {} can start", tally.DescribeShortfall(gang.spec));
  const auto blocked = std::ranges::find_if(gang.members, [](const Pod* pod) { return pod->blocker != nullptr; });
  if (blocked != gang.members.end()) {
    message += fmt::format("; pod {}: {}", (*blocked)->name(), (*blocked)->blocker->message);
  }
  return Refusal{.kind = Refusal::Kind::kIncomplete, .message = std::move(message)};
}

Rank::Call CallOf(const GangInfo& gang) {
  const auto half_written = [](const auto& entry) {
    return !entry.first.solo.empty() && IsHalfWritten(**entry.second.pods.begin());
  };
  if (!gang.whole() && (gang.live > 0 || gang.loss.restarting || std::ranges::any_of(gang.waiting, half_written))) {
    return Rank::Call::kPartlyRunning;
  }
  return gang.persisted.room_freed_for > 0 || gang.backoff.first_call ? Rank::Call::kRoomFreed : Rank::Call::kOrdinary;
}

Unit NextPods(const GangInfo& gang) {
  if (!gang.whole()) {
    const int64_t most = gang.spec.sub_groups.empty() ? gang.tally.MostNeeded(gang.spec) : INT64_MAX;
    return SelectMinimum(gang, WaitingUnits(gang, UnitOrder::kSmallestFirst, most)).pods;
  }
  std::vector<Unit> units = WaitingUnits(gang, UnitOrder::kByName, 1);
  return units.empty() ? Unit() : std::move(units.front());
}

}  // namespace berth::core
