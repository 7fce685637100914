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

  explicit SchedulingQueue(QueueTree& queues) : queues_(queues), awake_lanes_(queues) {}

  // Files the gang by its phase. A gang that joins a sleeping class sleeps too.
  void File(GangInfo& gang, Rank::Call call);

  // Wakes the classes whose backoff is over.
  void BeginPass(Instant now);
  [[nodiscard]] uint64_t pass() const { return pass_; }
  // The awake class whose first gang is next, or null.
  EquivalenceClass* Next();
  // Counts wasted steps against the gang's queue and namespace. Past a limit, all others go first.
  void Charge(const GangInfo& gang, int64_t steps);
  void PutToSleep(EquivalenceClass& equals, EquivalenceClass::Sleep sleep);
  // For a class that was woken on spec. Its last refusal stands.
  void Doze(EquivalenceClass& equals);

  void Wake(EquivalenceClass& equals);
  void WakeAll();
  // Wakes those that wait for the event and that it `helps`. With kFreed, only those that have no threshold.
  void Wake(WakeEvent event, const Filter& helps);
  // Wakes those whose threshold is met, given how much each gauge shows, or nothing for no bound.
  void WakeMetered(const std::function<std::optional<Quantity>(const Gauge&)>& room);

  [[nodiscard]] const std::map<EquivalenceClass::Key, EquivalenceClass>& classes() const { return classes_; }
  [[nodiscard]] bool Awaits(WakeEvent event) const { return !SleepersOn(event).empty(); }
  [[nodiscard]] bool anyone_sleeps() const { return Awaits(WakeEvent::kFreed) || !metered_.empty(); }
  [[nodiscard]] std::optional<Instant> next_backoff_end() const;
  [[nodiscard]] const Gangs& Of(const Queue& queue) { return LaneOf(queue.id).gangs; }
  [[nodiscard]] bool RunsBelow(const Queue& queue, int32_t priority);
  // Whether `a` is served before `b` as things stand.
  bool Precedes(const GangInfo& a, const GangInfo& b);

  // For reports: the queues whose line has changed, and the gangs whose class has a new verdict, since the last call.
  std::set<QueueId> TakeChangedLanes() { return std::exchange(changed_lanes_, {}); }
  std::vector<GangInfo*> TakeRejudged();

 private:
  struct ClassesByHead {
    bool operator()(const EquivalenceClass* a, const EquivalenceClass* b) const {
      return GangsByRank()(&a->head(), &b->head());
    }
  };
  using Classes = std::set<EquivalenceClass*, ClassesByHead>;
  // Its order is never seen, since it is only walked to wake classes.
  using Sleepers = std::set<EquivalenceClass*>;

  struct Lane {
    Gangs gangs;
    Classes awake;
    // Those that wait for kQueueHead.
    Sleepers behind;
    // How many gangs of each priority have something that could be taken.
    std::map<int32_t, int32_t> running;
  };

  Lane& LaneOf(QueueId queue);
  [[nodiscard]] const Sleepers& SleepersOn(WakeEvent event) const { return sleepers_.at(std::to_underlying(event)); }
  EquivalenceClass* First();
  void CountRunning(GangInfo& gang);
  void Leave(GangInfo& gang, EquivalenceClass& equals);
  void Enter(GangInfo& gang, EquivalenceClass& equals);
  void Dismiss(EquivalenceClass& equals);
  void WakeBehind(QueueId queue);
  void WakeOnSpec(EquivalenceClass& equals);
  void SetListedAwake(EquivalenceClass& equals, bool listed);
  void SetListedAsleep(EquivalenceClass& equals, bool listed);

  QueueTree& queues_;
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
  // Awake, but set aside until every other class has had its turn.
  Sleepers deferred_;
  std::map<std::pair<QueueId, std::string>, int64_t> wasted_;

  std::set<QueueId> changed_lanes_;
  std::set<EquivalenceClass*> rejudged_;
};

}  // namespace berth::core
