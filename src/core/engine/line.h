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

#include "core/engine/entrant.h"
#include "core/quota/contest.h"
#include "core/quota/queue_tree.h"

namespace berth::core {

// Waiting gangs that ask for the same thing on the same terms. Only the first is tried; its refusal holds for all.
struct Cohort {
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
    // It waits likewise, and is judged by stand-ins for these pods.
    std::vector<Outline::Gist> outline;
    std::optional<api::NetworkTopology> topology;
    // Set for a gang that is like no other.
    const Entrant* alone = nullptr;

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
  std::set<Entrant*, EntrantsByRank> gangs;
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
  // Of the stand-ins that it was last tried with.
  std::vector<std::shared_ptr<const Shape>> stand_in_shapes;

  [[nodiscard]] Entrant& head() const { return **gangs.begin(); }
  [[nodiscard]] bool outlined() const { return !key->outline.empty(); }
  [[nodiscard]] bool hopeless() const { return sleep && sleep->hopeless; }
  // No gang that ends will let it start, so others do not wait behind it.
  [[nodiscard]] bool stands_aside() const {
    return hopeless() || (sleep && sleep->verdict.kind == Refusal::Kind::kClaim);
  }
};

// The gangs that wait, in the order in which they are served, and which of them are worth trying.
class Line {
 public:
  using Gangs = std::set<Entrant*, EntrantsByRank>;

  explicit Line(QueueTree& queues) : queues_(queues), awake_lanes_(queues) {}

  // Files the gang as it is now: in line if `waits`, and among its queue's running gangs if it has pods that run. A
  // gang that joins a sleeping cohort sleeps too.
  void File(Entrant& gang, bool waits, Rank::Call call);

  // The awake cohort whose first gang is next, or null.
  Cohort* Next();
  void PutToSleep(Cohort& cohort, Cohort::Sleep sleep);
  // For a cohort that was woken on spec. Its last refusal stands.
  void Doze(Cohort& cohort);
  void Wake(Cohort& cohort);
  void WakeAll();
  // Looks at the cohorts that sleep or were woken on spec, unless they are hopeless.
  void WakeIf(const std::function<bool(const Cohort&)>& chosen);
  // Wakes on spec those that are chosen among the sleeping cohorts that are not hopeless and have no threshold.
  void WakeUnmeteredIf(const std::function<bool(const Cohort&)>& chosen);
  // Likewise for those whose threshold is met, given how much room each gauge shows, or nothing for no bound.
  void WakeMetered(const std::function<std::optional<Quantity>(const Cohort::Threshold::Gauge&)>& room);
  // Wakes the cohorts whose refusal was personal.
  void WakePersonal();

  [[nodiscard]] const std::map<Cohort::Key, Cohort>& cohorts() const { return cohorts_; }
  [[nodiscard]] bool anyone_sleeps() const { return !unmetered_.empty() || !metered_.empty(); }
  [[nodiscard]] const Gangs& Of(const Queue& queue) { return LaneOf(queue.id).gangs; }
  [[nodiscard]] bool RunsBelow(const Queue& queue, int32_t priority);
  // Whether `a` is served before `b` as things stand.
  bool Precedes(const Entrant& a, const Entrant& b);

  // For reports: the queues whose line has changed, and the gangs whose cohort has a new verdict, since the last call.
  std::set<QueueId> TakeChangedLanes() { return std::exchange(changed_lanes_, {}); }
  std::vector<Entrant*> TakeRejudged();

 private:
  struct CohortsByHead {
    bool operator()(const Cohort* a, const Cohort* b) const { return EntrantsByRank()(&a->head(), &b->head()); }
  };
  using Cohorts = std::set<Cohort*, CohortsByHead>;

  struct Lane {
    Gangs gangs;
    Cohorts awake;
    // Cohorts that wait only for the head of a fifo queue.
    std::set<Cohort*> behind;
    // How many gangs of each priority have pods that run.
    std::map<int32_t, int32_t> running;
  };

  Lane& LaneOf(QueueId queue);
  void CountRunning(Entrant& gang);
  void Leave(Entrant& gang, Cohort& cohort);
  void Enter(Entrant& gang, Cohort& cohort);
  void WakeOnSpec(Cohort& cohort);
  void SetListedAwake(Cohort& cohort, bool listed);
  void SetListedAsleep(Cohort& cohort, bool listed);

  QueueTree& queues_;
  std::map<Cohort::Key, Cohort> cohorts_;
  std::deque<Lane> lanes_;
  // Those that are served before any queue.
  Cohorts urgent_;
  Contest awake_lanes_;
  // The order of these three is never seen, since they are only walked to wake cohorts.
  std::set<Cohort*> unmetered_;
  std::set<Cohort*> personal_;
  std::map<Cohort::Threshold::Gauge, std::set<std::pair<Quantity, Cohort*>>> metered_;
  std::set<QueueId> changed_lanes_;
  std::set<Cohort*> rejudged_;
};

}  // namespace berth::core
