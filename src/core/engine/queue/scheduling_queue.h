#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "core/engine/queue/equivalence_class.h"
#include "core/quota/contest.h"
#include "core/quota/queue_tree.h"

namespace berth::core {

// The gangs that wait, in the order in which they are served, and which of them are worth trying.
class SchedulingQueue {
 public:
  using Gangs = std::set<GangInfo*, GangsByRank>;
  using Filter = std::function<bool(EquivalenceClass&)>;
  using Gauge = EquivalenceClass::Threshold::Gauge;

  SchedulingQueue(Ledger& ledger, const Order& order)
      : ledger_(ledger), queues_(ledger.queues()), order_(order), awake_lanes_(queues_) {}

  // Files the gang by its phase. A gang that joins a sleeping class sleeps too.
  void File(GangInfo& gang, Rank::Call call);

  // Wakes the classes whose backoff is over.
  void BeginPass(Instant now);
  [[nodiscard]] uint64_t pass() const { return pass_; }
  // The awake class whose first gang is next, or null. Those within their queue's share go before all that would
  // borrow, and short borrowers before the rest.
  EquivalenceClass* Next();
  // Counts wasted steps against the gang's queue and namespace. Past a limit, all others go first.
  void Charge(const GangInfo& gang, int64_t steps);
  void PutToSleep(EquivalenceClass& equals, EquivalenceClass::Sleep sleep);
  // For a class that was woken on spec. Its last refusal stands.
  void Doze(EquivalenceClass& equals);

  void Wake(EquivalenceClass& equals);
  void WakeAll();
  void WakeUser(const std::string& user);
  // Wakes those that wait for the event and that it `helps`. With kFreed, only those that have no threshold.
  void Wake(WakeEvent event, const Filter& helps);
  // Wakes those whose threshold is met, given how much each gauge shows, or nothing for no bound.
  void WakeMetered(const std::function<std::optional<Quantity>(const Gauge&)>& room);

  [[nodiscard]] const std::map<EquivalenceClass::Key, EquivalenceClass>& classes() const { return classes_; }
  [[nodiscard]] bool Awaits(WakeEvent event) const { return !SleepersOn(event).empty(); }
  [[nodiscard]] bool anyone_sleeps() const {
    return Awaits(WakeEvent::kFreed) || Awaits(WakeEvent::kReservation) || !metered_.empty();
  }
  [[nodiscard]] std::optional<Instant> next_backoff_end() const;
  // By priority and age.
  [[nodiscard]] const Gangs& Of(const Queue& queue) { return LaneOf(queue.id).gangs; }
  [[nodiscard]] bool RunsBelow(const Queue& queue, int32_t priority);
  // Whether gangs of that priority or less run there, and whether any of those has more than its minimum.
  [[nodiscard]] bool RunsUpTo(const Queue& queue, int32_t priority);
  [[nodiscard]] bool RunsSpareMembers(const Queue& queue, int32_t priority);
  // Visits the queue's gangs in the order in which they would start, until `visit` returns false.
  void Walk(const Queue& queue, const std::function<bool(GangInfo&)>& visit);

  // Whether, since the last call, a class has been refused for a new kind of cause.
  bool TakeNewVerdicts() { return std::exchange(new_verdicts_, false); }

  // For reports: the queues whose line has changed, and the gangs whose class has a new verdict, since the last call.
  std::set<QueueId> TakeChangedLanes() { return std::exchange(changed_lanes_, {}); }
  std::vector<GangInfo*> TakeRejudged();

 private:
  struct ClassesByHead {
    bool operator()(const EquivalenceClass* a, const EquivalenceClass* b) const {
      const auto order = a->place <=> b->place;
      return std::is_eq(order) ? a->head().key < b->head().key : std::is_lt(order);
    }
  };
  using Classes = std::set<EquivalenceClass*, ClassesByHead>;
  // Its order is never seen, since it is only walked to wake classes.
  using Sleepers = std::set<EquivalenceClass*>;

  // Who is served at this point of a pass.
  enum class Round : uint8_t { kWithinShare, kShortBorrowers, kAll };

  struct Lane {
    Gangs gangs;
    Classes awake;
    // Those that wait for kQueueHead.
    Sleepers behind;
    // How many gangs of each priority have something that could be taken.
    std::map<int32_t, int32_t> running;
    std::map<int32_t, int32_t> with_spare_members;
    // The priority of its first class that has been put off because it would borrow.
    std::optional<int32_t> put_off;
  };

  Lane& LaneOf(QueueId queue);
  [[nodiscard]] const Sleepers& SleepersOn(WakeEvent event) const { return sleepers_.at(std::to_underlying(event)); }
  EquivalenceClass* First();
  bool MustLetOwnersFirst(const EquivalenceClass& equals);
  void Relist(Sleepers& set_aside);
  Sleepers& SleepersOn(WakeEvent event, const EquivalenceClass& equals);
  void Rerank(EquivalenceClass& equals);
  void CountRunning(GangInfo& gang);
  void Leave(GangInfo& gang, EquivalenceClass& equals);
  void Enter(GangInfo& gang, EquivalenceClass& equals);
  void Dismiss(EquivalenceClass& equals);
  void WakeBehind(QueueId queue);
  void WakeOnSpec(EquivalenceClass& equals);
  void SetListedAwake(EquivalenceClass& equals, bool listed);
  void SetListedAsleep(EquivalenceClass& equals, bool listed);

  Ledger& ledger_;
  QueueTree& queues_;
  const Order& order_;
  Instant now_;
  uint64_t pass_ = 0;
  std::map<EquivalenceClass::Key, EquivalenceClass> classes_;
  std::deque<Lane> lanes_;
  // Those that are served before any queue.
  Classes urgent_;
  Contest awake_lanes_;

  std::array<Sleepers, kWakeEvents> sleepers_;
  std::map<Gauge, std::set<std::pair<Quantity, EquivalenceClass*>>> metered_;
  std::set<std::pair<Instant, EquivalenceClass*>> backing_off_;
  StringMap<Sleepers> limited_users_;
  // Awake, but set aside until those within their share have had their turn, and until every other class has.
  Sleepers borrowers_;
  std::set<QueueId> put_off_lanes_;
  Sleepers deferred_;
  Round round_ = Round::kWithinShare;
  std::map<std::pair<QueueId, std::string>, int64_t> wasted_;

  std::set<QueueId> changed_lanes_;
  bool new_verdicts_ = false;
  std::set<EquivalenceClass*> rejudged_;
};

}  // namespace berth::core
