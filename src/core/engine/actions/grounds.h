#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "core/engine/actions/context.h"
#include "core/eviction/planner.h"

namespace berth::core {

// Works out, cheaply, on which grounds a queued gang might have others evicted. For one round.
class GroundFinder {
 public:
  GroundFinder(Context& context, const Planner& planner) : context_(context), planner_(planner) {}

  // Without the entitlement.
  Grounds For(const GangInfo& gang);
  // Whether it may have pods evicted that have outstayed their estimates, and whether it may have gangs moved.
  [[nodiscard]] bool MayOust(const GangInfo& gang) const;
  bool MayMove(const GangInfo& gang);
  // Whether a reservation could give its holder either of those.
  bool AnyForHolders() { return context_.cache.standings().any_overstayer() || AnyMovable(); }
  // Whether there is anyone to evict on any of these.
  bool Any(const GangInfo& gang);
  // When the first gang that was too young for a ground comes of age.
  [[nodiscard]] std::optional<Instant> retry_at() const { return retry_at_; }

 private:
  bool AnyMovable();
  bool HasCome(Instant time);
  bool IsLent(const Queue& queue, Share share);
  bool MayRebalance(const GangInfo& gang);
  std::optional<Grounds::Yield> YieldFor(const GangInfo& gang);
  bool IsEnough(const Grounds::Yield& yield, const GangInfo& gang);

  Context& context_;
  const Planner& planner_;
  // Whether anyone borrows what each queue could reclaim, and what it could have by rebalancing.
  std::map<std::pair<QueueId, bool>, bool> lent_;
  std::optional<bool> holds_borrow_;
  std::optional<bool> any_movable_;
  std::optional<Instant> retry_at_;
};

// As an Eviction gives them. `for_gang` is null for strict reclaim.
std::string_view ReasonOf(Ground ground);
std::string CauseOf(const Victim& victim, const GangInfo* for_gang, const ResourceNames& names);

}  // namespace berth::core
