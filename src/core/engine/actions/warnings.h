#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "core/engine/actions/context.h"
#include "core/eviction/planner.h"

namespace berth::core {

// Tells pods when they will be evicted, and takes that back once the reason has gone.
class Warnings {
 public:
  explicit Warnings(Context& context) : context_(context) {}

  // Warns the plan's protected victims that have not been, and withdraws the gang's warnings to others. Returns when
  // the last warning is over. `evictions` describes the victims, in order.
  Instant WarnFor(GangInfo& gang, const RoomPlan& plan, const EvictionPlan& evictions);
  void WithdrawFor(GangInfo& gang);
  // What the other gangs of this one's queue will use once their warnings are over.
  [[nodiscard]] Quantity AwaitedBeside(const GangInfo& gang, ResourceId key) const;

  // Gives the pod maxReclaimDelay from now, or `delay`.
  void Warn(Pod& pod, const std::string& cause, std::optional<Duration> delay = std::nullopt);
  // The same, unless it is due by then anyway. A later time is a booking's, or one that its owner wrote.
  void WarnUnlessDue(Pod& pod, const std::string& cause, std::optional<Duration> delay = std::nullopt);
  void Withdraw(Pod& pod);
  // The pods that have been warned for no gang. One that has since been claimed by a gang, or gone, may be listed.
  std::set<api::Ref>& unclaimed() { return unclaimed_; }
  [[nodiscard]] bool any_unclaimed() const { return !unclaimed_.empty(); }
  // Whether a pod has ever been warned for a gang.
  [[nodiscard]] bool ever_claimed() const { return !awaited_.empty(); }

 private:
  void SetAsk(GangInfo& gang, Amounts ask);

  Context& context_;
  std::map<QueueId, Totals> awaited_;
  std::set<api::Ref> unclaimed_;
};

}  // namespace berth::core
