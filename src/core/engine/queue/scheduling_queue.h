#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "core/engine/gang/gang_info.h"
#include "core/quota/contest.h"
#include "core/quota/queue_tree.h"

namespace berth::core {

// Waiting gangs that ask for the same thing on the same terms. Only the first is tried; its refusal holds for all.
struct EquivalenceClass {
  struct Key {
    QueueId queue;
    int32_t priority = 0;
    // How many pods the minimum lacks, or 0 for elastic members.
    int32_t needed = 0;
    // Each batch's shape, and for a minimum how many of it there are.
    std::vector<std::pair<uint64_t, size_t>> shapes;
    Amounts min_resources;
    bool admitted = false;
    // It waits to be admitted, with too few pods to start, and is judged by amounts alone.
    bool podless = false;
    // It waits likewise, and is judged by placeholders for these pods.
    std::vector<PodSets::Gist> pod_sets;
    std::optional<api::NetworkTopology> topology;
    // Set for a gang that is like no other.
    const GangInfo* alone = nullptr;

    auto operator<=>(const Key&) const = default;
  };

  // It cannot start before there is `needed` room of `key`: under `queue`'s bounds, or if that is null, on all nodes.
  // An invalid key stands for accelerators of every kind.
  struct Threshold {
    struct Gauge {
      const Queue* queue = nullptr;
      ResourceId key;
      bool pinned = false;

      auto operator<=>(const Gauge&) const = default;
    };

    Gauge gauge;
    Quantity needed;
  };

  struct Sleep {
    Refusal verdict;
    std::optional<Threshold> threshold;
    // Only a change to the nodes, devices, queues or policy can help it.
    bool hopeless = false;
  };

  const Key* key = nullptr;
  std::set<GangInfo*, GangsByRank> gangs;
  bool awake = true;
  // It was woken only for room that had been freed, which those ahead of it may have taken since.
  bool on_spec = false;
  // The last refusal. Kept while it is awake.
  std::optional<Sleep> sleep;
  // The moment at which it was last refused.
  uint64_t refused_in = 0;
  // The ledger's epoch in which it was found to fit the empty cluster.
  uint64_t feasible_in = 0;
  // The epoch in which no room was found that it could reserve.
  uint64_t prospectless_in = 0;
  // Of the placeholders that it was last tried with.
  std::vector<std::shared_ptr<const Shape>> placeholder_shapes;

  [[nodiscard]] GangInfo& head() const { return **gangs.begin(); }
  [[nodiscard]] bool has_pod_sets() const { return !key->pod_sets.empty(); }
  [[nodiscard]] bool hopeless() const { return sleep && sleep->hopeless; }
  // No gang that ends will let it start, so others do not wait behind it.
  [[nodiscard]] bool stands_aside() const {
    return hopeless() || (sleep && sleep->verdict.kind == Refusal::Kind::kClaim);
  }
};

// The gangs that wait, in the order in which they are served, and which of them are worth trying.
class SchedulingQueue {
 public:
  using Gangs = std::set<GangInfo*, GangsByRank>;

  explicit SchedulingQueue(QueueTree& queues) : queues_(queues), awake_lanes_(queues) {}

  // Files the gang as it is now: in line if `waits`, and among its queue's running gangs if it has pods that run. A
  // gang that joins a sleeping equivalence class sleeps too.
  void File(GangInfo& gang, bool waits, Rank::Call call);

  // The awake equivalence class whose first gang is next, or null.
  EquivalenceClass* Next();
  void PutToSleep(EquivalenceClass& equals, EquivalenceClass::Sleep sleep);
  // For an equivalence class that was woken on spec. Its last refusal stands.
  void Doze(EquivalenceClass& equals);
  void Wake(EquivalenceClass& equals);
  void WakeAll();
  // Looks at the equivalence classes that sleep or were woken on spec, unless they are hopeless.
  void WakeIf(const std::function<bool(const EquivalenceClass&)>& chosen);
  // Wakes on spec those that are chosen among the sleeping equivalence classes that are not hopeless and have no
  // threshold.
  void WakeUnmeteredIf(const std::function<bool(const EquivalenceClass&)>& chosen);
  // Likewise for those whose threshold is met, given how much room each gauge shows, or nothing for no bound.
  void WakeMetered(const std::function<std::optional<Quantity>(const EquivalenceClass::Threshold::Gauge&)>& room);
  // Wakes the equivalence classes whose refusal was personal.
  void WakePersonal();

  [[nodiscard]] const std::map<EquivalenceClass::Key, EquivalenceClass>& classes() const { return classes_; }
  [[nodiscard]] bool anyone_sleeps() const { return !unmetered_.empty() || !metered_.empty(); }
  [[nodiscard]] const Gangs& Of(const Queue& queue) { return LaneOf(queue.id).gangs; }
  [[nodiscard]] bool RunsBelow(const Queue& queue, int32_t priority);
  // Whether `a` is served before `b` as things stand.
  bool Precedes(const GangInfo& a, const GangInfo& b);

  // For reports: the queues whose line has changed, and the gangs whose equivalence class has a new verdict, since the
  // last call.
  std::set<QueueId> TakeChangedLanes() { return std::exchange(changed_lanes_, {}); }
  std::vector<GangInfo*> TakeRejudged();

 private:
  struct ClassesByHead {
    bool operator()(const EquivalenceClass* a, const EquivalenceClass* b) const {
      return GangsByRank()(&a->head(), &b->head());
    }
  };
  using Classes = std::set<EquivalenceClass*, ClassesByHead>;

  struct Lane {
    Gangs gangs;
    Classes awake;
    // Cohorts that wait only for the head of a fifo queue.
    std::set<EquivalenceClass*> behind;
    // How many gangs of each priority have pods that run.
    std::map<int32_t, int32_t> running;
  };

  Lane& LaneOf(QueueId queue);
  void CountRunning(GangInfo& gang);
  void Leave(GangInfo& gang, EquivalenceClass& equals);
  void Enter(GangInfo& gang, EquivalenceClass& equals);
  void WakeOnSpec(EquivalenceClass& equals);
  void SetListedAwake(EquivalenceClass& equals, bool listed);
  void SetListedAsleep(EquivalenceClass& equals, bool listed);

  QueueTree& queues_;
  std::map<EquivalenceClass::Key, EquivalenceClass> classes_;
  std::deque<Lane> lanes_;
  // Those that are served before any queue.
  Classes urgent_;
  Contest awake_lanes_;
  // The order of these three is never seen, since they are only walked to wake equivalence classes.
  std::set<EquivalenceClass*> unmetered_;
  std::set<EquivalenceClass*> personal_;
  std::map<EquivalenceClass::Threshold::Gauge, std::set<std::pair<Quantity, EquivalenceClass*>>> metered_;
  std::set<QueueId> changed_lanes_;
  std::set<EquivalenceClass*> rejudged_;
};

}  // namespace berth::core
