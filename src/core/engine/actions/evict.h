#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/engine/actions/context.h"
#include "core/engine/actions/cycle_breaker.h"
#include "core/engine/actions/grounds.h"
#include "core/engine/actions/notices.h"
#include "core/engine/actions/warnings.h"
#include "core/eviction/planner.h"

namespace berth::core {

// Turns plans into evictions, as far as the operator's safeguards allow.
class Evictor {
 public:
  struct Outcome {
    enum class Kind : uint8_t {
      kNothing,
      kNominated,
      // Protected pods are in its way, and have been told when they must go.
      kWarned,
      // Others have given up what they held without pods, and it is to be tried again.
      kHoldsRevoked,
    };

    Kind kind = Kind::kNothing;
    // If there is a plan that may not be carried out now, what the gang should say about it.
    std::string note;
  };

  explicit Evictor(Context& context) : context_(context) {}

  // Starts a round's planning afresh.
  void BeginRound();
  // Lifts the bars on evicting that have lapsed.
  void Expire();
  // Whether there is anyone whom the gang might evict.
  bool MightEvict(const GangInfo& gang) { return grounds_->Any(gang); }
  GroundFinder& grounds() { return *grounds_; }
  struct Need {
    Terms terms;
    // The most accelerators, in thousandths, that the gang may come to have.
    int64_t most_gpus = INT64_MAX;
    // No bound is in its way, only the nodes.
    bool lacks_nodes = false;
    bool may_reclaim = true;
    // Whether it could start as things are.
    std::function<bool()> fits;
  };
  // Evicts what stands in the gang's way, and nominates its pods.
  Outcome MakeRoomFor(GangInfo& gang, const Need& need);
  void ReviewNotices() { notices_.Review(mode() != Policy::Eviction::kOn); }
  [[nodiscard]] std::optional<Instant> next_notice_due() const { return notices_.next_due(); }
  // Cuts the grace period of borrowers that are terminating already, if the gang is owed what they have.
  void HurryLeavers(const GangInfo& gang);
  // Cuts the grace period of a pod that is slow to leave.
  void Hurry(Pod& pod, const GangInfo* for_gang, std::string_view reason, std::string message);
  // With strict reclaim, evicts what queues have borrowed while a sibling has work.
  void PullBack();
  // Evicts pods of a gang for a cause of its own. False if that may not be done now.
  bool Expel(GangInfo& gang, const Unit& pods, const Eviction& how);
  void Failed(Pod& pod, bool refused, Instant now);

  Warnings& warnings() { return warnings_; }
  [[nodiscard]] const Warnings& warnings() const { return warnings_; }
  // The root queue's annotation if that is stricter, else the policy's.
  [[nodiscard]] Policy::Eviction mode() const;
  // The earliest time at which something that was put off since BeginRound can go ahead.
  [[nodiscard]] std::optional<Instant> retry_at() const;
  // To be called when room is given up in the middle of a round.
  void RoomFreed() { planner_->Forget(); }

 private:
  void CountLingering();
  // In thousandths of a device.
  [[nodiscard]] std::optional<int64_t> Allowance() const;
  // Why evicting pods with these many accelerators may not go ahead now. Empty if it may.
  std::string Hindrance(int64_t accelerators);
  void ReportOnly(size_t& last_reported, EvictionPlan plan);
  void RetryAt(Instant at) { retry_at_ = std::min(retry_at_.value_or(at), at); }
  void Record(Pod& pod, const std::shared_ptr<const workload::GangKey>& for_gang, Ground ground);
  void Issue(const RoomPlan& plan, EvictionPlan evictions, const GangInfo* for_gang);
  [[nodiscard]] Keys EntitlementOf(const GangInfo& gang);
  bool RevokeHolds(const std::vector<GangInfo*>& holders, const std::function<bool()>& succeeds);
  Outcome Evict(GangInfo& gang, const Keys& entitled, const std::function<std::optional<RoomPlan>()>& plan_for);
  Outcome Move(GangInfo& gang, const Terms& terms);
  void Nominate(GangInfo& gang, RoomPlan plan, EvictionPlan evictions);
  [[nodiscard]] bool MustBeForced(const Victim& victim) const;
  [[nodiscard]] std::optional<Duration> CutGrace(const Pod& pod) const;

  [[nodiscard]] EvictionPlan Describe(const RoomPlan& plan, const GangInfo* for_gang, const Keys& entitled) const;

  Context& context_;
  std::optional<Planner> planner_;
  std::optional<GroundFinder> grounds_;
  CycleBreaker cycles_;
  Warnings warnings_{context_};
  Notices notices_{context_, warnings_};
  // The accelerators evicted in the last minute.
  std::deque<std::pair<Instant, int64_t>> recent_;
  // After a failure, so that a write that always fails is not tried in a tight loop.
  Instant resume_at_;
  std::optional<Instant> retry_at_;
  std::map<std::pair<QueueId, ResourceId>, size_t> reported_pull_backs_;
};

}  // namespace berth::core
