#include "core/engine/actions/grounds.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "core/engine/actions/holds.h"
#include "core/engine/gang/earliest.h"
#include "core/placement/selection.h"

namespace berth::core {
namespace {

// A share by weight is seldom whole, and reads better as 5.33 than as 5333333333n.
std::string Rounded(Quantity share) {
  constexpr int64_t kLargeFrom = 1'000'000;
  if (share >= Quantity::Units(kLargeFrom)) return Quantity::Units(share.Value()).ToString();
  return fmt::format("{:g}", std::floor(static_cast<double>(share.MilliValue()) / 10) / 100);
}

// Whether its next pods surely take its queue past a stated amount of something scarce, so that no plan to reclaim is
// worth drafting.
bool AsksBeyondDeserved(Ledger& ledger, const GangInfo& gang) {
  if (gang.waiting.size() != 1 || gang.queue->stated.empty()) return false;
  Pod* pod = *gang.waiting.begin()->second.pods.begin();
  // Such pods may share their claims.
  if (pod->solo) return false;
  const int64_t count = std::max(1, gang.spec.min_member - gang.tally.total());
  return std::ranges::any_of(AskOf(ledger, {pod}, true), [&](const Amount& each) {
    const Amount all{.key = each.key, .value = each.value.Times(count)};
    return workload::FindAmount(gang.queue->stated, each.key) != nullptr &&
           !WithinDeserved(*gang.queue, all.key, all.value) &&
           (ledger.names().IsDevice(each.key) || !ledger.queues().IsFree(all));
  });
}

bool MayEvictAtAll(const GangInfo& gang) { return !gang.queue->suspect && gang.MayEvict(); }

}  // namespace

bool GroundFinder::HasCome(Instant time) {
  if (time > context_.now) retry_at_ = Earliest(retry_at_, time);
  return time <= context_.now;
}

bool GroundFinder::IsLent(const Queue& queue, Share share) {
  const auto [lent, added] = lent_.try_emplace({queue.id, share == &Queue::fair});
  if (added) lent->second = planner_.AnyoneBorrows(queue, share);
  return lent->second;
}

bool GroundFinder::MayRebalance(const GangInfo& gang) {
  const Queue& queue = *gang.queue;
  const Ask& ask = gang.filing.equals->ask;
  QueueTree& tree = context_.ledger.queues();
  if (ask.gpus == 0 || !IsLent(queue, &Queue::deserved) || !tree.WouldBorrow(queue, ask.amounts)) return false;
  tree.SettleFairShares();
  return !tree.WouldBorrow(queue, ask.amounts, &Queue::fair) && IsLent(queue, &Queue::fair);
}

// By GPUs alone: whether the gang could fit, or be within its share, if all yielded that may.
bool GroundFinder::IsEnough(const Grounds::Yield& yield, const GangInfo& gang) {
  Ledger& ledger = context_.ledger;
  const std::span<Pod* const> running = ledger.RunningIn(*gang.queue);
  ledger.Spend(std::ssize(running) / 2);
  bool any = false;
  int64_t freed = 0;
  int64_t kept = 0;
  for (const Pod* pod : running) {
    const std::optional<Duration> span =
        pod->gang->priority == gang.priority ? yield.TimeFor(*pod->gang) : std::nullopt;
    const bool yields = span && pod->started + *span <= context_.now;
    if (span && !yields) retry_at_ = Earliest(retry_at_, pod->started + *span);
    any = any || yields;
    (yields || pod->gang->priority < gang.priority ? freed : kept) += pod->accelerators();
  }
  const int64_t needed = gang.filing.equals->ask.gpus;
  if (!any || needed <= freed + ledger.index().free_accelerators().MilliValue()) return any;
  return gang.queue->stated.empty() || kept + needed <= AcceleratorsIn(ledger.names(), gang.queue->stated).MilliValue();
}

// A job that has had to make way once could else push out the job that took its place.
std::optional<Grounds::Yield> GroundFinder::YieldFor(const GangInfo& gang) {
  constexpr int64_t kTimesLonger = 4;
  constexpr int64_t kTimesLarger = 16;
  constexpr int64_t kWaitsAPartOf = 24;
  const Queue& queue = *gang.queue;
  if (!queue.yield_after || gang.evictions.all > 0 || !context_.scheduling_queue.RunsUpTo(queue, gang.priority)) {
    return std::nullopt;
  }
  // GPUs often come free by themselves, and it is near the front of the line.
  const Ask& ask = gang.filing.equals->ask;
  if (!HasCome(gang.created + (*queue.yield_after / kWaitsAPartOf * std::clamp<int64_t>(ask.gpus / 1000, 1, 1024))))
    return std::nullopt;
  const std::optional<RunTime> run = context_.order.RunTimeOf(gang, ask);
  if (!run) return std::nullopt;
  const Int128 use = Int128{kTimesLonger} * std::max<int64_t>(ask.gpus, 1000) * run->length.count();
  const Grounds::Yield yield{.after = *queue.yield_after,
                             .least_use = static_cast<int64_t>(std::min<Int128>(use, INT64_MAX)),
                             .most_gpus = kTimesLarger * std::max<int64_t>(ask.gpus, 1000)};
  return IsEnough(yield, gang) ? std::optional(yield) : std::nullopt;
}

Grounds GroundFinder::For(const GangInfo& gang) {
  const Policy& policy = context_.policy;
  SchedulingQueue& line = context_.scheduling_queue;
  if (!MayEvictAtAll(gang)) return {};
  Grounds grounds{.reclaim = policy.reclaim != Policy::Reclaim::kOff,
                  .preempt = policy.preemption && line.RunsBelow(*gang.queue, gang.priority)};
  if (policy.reclaim == Policy::Reclaim::kOnDemand && policy.rebalance_after && MayRebalance(gang)) {
    grounds.rebalance_after = policy.rebalance_after;
  }
  if (gang.whole()) return grounds;
  grounds.spare_members =
      policy.preemption && line.RunsSpareMembers(*gang.queue, gang.priority) && HasCome(context_.MaturityOf(gang));
  grounds.yield = YieldFor(gang);
  return grounds;
}

bool GroundFinder::MayOust(const GangInfo& gang) const {
  return gang.reserves && context_.cache.standings().any_overstayer() && MayEvictAtAll(gang) && !gang.whole();
}

bool GroundFinder::AnyMovable() {
  Ledger& ledger = context_.ledger;
  if (!any_movable_) {
    any_movable_ =
        context_.cache.pods().any_movable() || std::ranges::any_of(ledger.queues().queues(), &Queue::movable);
  }
  return *any_movable_;
}

bool GroundFinder::MayMove(const GangInfo& gang) {
  Ledger& ledger = context_.ledger;
  if (!AnyMovable() || gang.whole() || !MayEvictAtAll(gang)) return false;
  const auto free = [&](const Amount& each) { return ledger.queues().IsFree(each); };
  return std::ranges::all_of(gang.filing.equals->ask.amounts, free) && HasCome(context_.MaturityOf(gang)) &&
         gang.reserves;
}

bool GroundFinder::Any(const GangInfo& gang) {
  const Grounds grounds = For(gang);
  if (grounds.in_own_queue() || grounds.rebalance_after || MayOust(gang) || MayMove(gang)) return true;
  if (!grounds.reclaim) return false;
  const bool lent = IsLent(*gang.queue, &Queue::deserved);
  if (!lent && !holds_borrow_) holds_borrow_ = AnyHoldBorrows(context_);
  return (lent || holds_borrow_ == true) && !AsksBeyondDeserved(context_.ledger, gang);
}

std::string_view ReasonOf(Ground ground) {
  switch (ground) {
    case Ground::kOwnCause:
    case Ground::kReclaim:
      return "Reclaimed";
    case Ground::kPreempt:
    case Ground::kSpareMember:
      return "Preempted";
    case Ground::kRebalance:
      return "Rebalanced";
    case Ground::kYield:
      return "Yielded";
    case Ground::kOverstay:
      return "Overstayed";
    case Ground::kMove:
      return "Moved";
  }
  return {};
}

std::string CauseOf(const Victim& victim, const GangInfo* for_gang, const ResourceNames& names) {
  const Gang& gang = *victim.pod->gang;
  const Queue& queue = *gang.queue;
  const std::string claimant = for_gang != nullptr ? "job " + for_gang->title() : "";
  switch (victim.ground) {
    case Ground::kPreempt:
      return fmt::format("{} needs this pod's resources, and has priority {} against this pod's {} in queue \"{}\"",
                         claimant, for_gang->priority, gang.priority, queue.name);
    case Ground::kSpareMember:
      return fmt::format("{} has waited for its minimum, and this pod is beyond the minimum of its own job", claimant);
    case Ground::kYield:
      return fmt::format("this job has run for over {}, and yields to {}, which is expected to be much shorter",
                         FormatDuration(queue.yield_after.value_or(Duration())), claimant);
    case Ground::kOverstay:
      return fmt::format("this job started ahead of {} on its estimate, and has run for longer", claimant);
    case Ground::kMove:
      return fmt::format("this job is moved so that {} fits, and its new place is kept for it", claimant);
    case Ground::kRebalance:
      return fmt::format(
          "{} of queue \"{}\" borrows too, and queue \"{}\" was above its share of {} {} with what is lent", claimant,
          for_gang->queue->name, queue.name, Rounded(queue.fair[victim.borrowed]), names.Name(victim.borrowed));
    case Ground::kOwnCause:
    case Ground::kReclaim:
      break;
  }
  return fmt::format("{}, and queue \"{}\" was above the {} {} that it deserves",
                     for_gang != nullptr
                         ? fmt::format("{} of queue \"{}\" needs this pod's resources", claimant, for_gang->queue->name)
                         : "reclaim is strict and a sibling queue has work",
                     queue.name, Rounded(queue.deserved[victim.borrowed]), names.Name(victim.borrowed));
}

}  // namespace berth::core
