#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/engine/effects.h"
#include "core/engine/gang/phase.h"
#include "core/engine/gang/pod_sets.h"
#include "core/ledger/gang.h"
#include "core/usage/history.h"

namespace berth::core {

struct EquivalenceClass;

// What a gang's place among those of its queue rests on, apart from usage. Less goes first.
struct Rank {
  // Who is served before the queues are, in this order.
  enum class Call : uint8_t { kPartlyRunning, kRoomFreed, kOrdinary };

  Call call = Call::kOrdinary;
  int64_t minus_priority = 0;
  bool elastic = false;
  // Its dominant share of the cluster, if it asks for elastic members.
  int64_t share = 0;
  Instant created;

  auto operator<=>(const Rank&) const = default;
};

// What the engine must remember of a gang across restarts.
struct PersistedState {
  // How many of its pods room was freed for, and have not started.
  int32_t room_freed_for = 0;
  std::optional<Instant> short_since;
  // The last minimum that it met. A gang is not broken because its minimum was raised.
  int32_t minimum_met = 0;
  // One of its pods has succeeded, though that pod may be gone.
  bool finishing = false;
  // The queue that its running pods are charged to, if its objects no longer name that one.
  std::string charged_to;
  // When it was admitted, if it has gone some time since without a start.
  std::optional<Instant> admitted_at;
};

// The object that carries a gang's persisted state, and the values of its annotations as last read or written.
struct StoredState {
  std::optional<Anchor> anchor;
  std::array<std::string, 7> annotations;
};

// What a gang's members add up to.
struct Summary {
  int32_t finished = 0;
  // How many have a blocker.
  size_t blocked = 0;
  // All have finished, though some or all may since have been deleted, and no more are expected.
  bool ran_its_course = false;
  // How many unfinished ones may not be evicted, and whether that keeps the whole minimum from being evicted.
  int32_t pinned = 0;
  bool shielded = false;
  // Of each resource, the most that any placed one has asked for.
  Totals largest_member;
  // How many have each priority.
  std::map<int32_t, int32_t> priorities;
  // Why the minimum is not known.
  std::string bad_minimum;
  // How long they may run, by another scheduler's label.
  std::optional<Duration> run_limit;
};

// A gang's right to its queue.
struct Tenancy {
  // Its queue has been worked out since its PodGroup, if any, appeared.
  bool queue_known = false;
  // The queue in which it rightly started. It may replace its pods there although no new work could start.
  const Queue* started_in = nullptr;
  int32_t most_live = 0;
  // The queue, its own or one above, that takes no work from its namespace. Null if there is none.
  const Queue* closed_to_it = nullptr;
  // For a Deployment, the ReplicaSet that chose the queue.
  std::string revision;
};

struct Filing {
  // Null unless it is queued.
  EquivalenceClass* equals = nullptr;
  QueueId queue;
  Rank rank;
  // How it counts as having something that could be taken.
  struct Running {
    QueueId queue;
    int32_t priority = 0;
    bool has_spare_members = false;

    bool operator==(const Running&) const = default;
  };
  std::optional<Running> running_as;
};

// For a gang with unlike elastic members: those yet to be tried in one pass over the queue, the next one last.
struct Errand {
  uint64_t pass = 0;
  std::vector<Unit> units;
  std::optional<Refusal> first_refusal;
};

// A gang as one that would evict others.
struct Claimant {
  // Whom a report-only plan for it last named.
  size_t reported_victims = 0;
  // The protected pods that have been warned for it, and what it will then use.
  std::vector<api::Ref> warned;
  Amounts ask;
  QueueId queue;
};

// A pod's place on a node, apart from the pod.
struct Seat {
  struct Devices {
    devices::DemandPtr demand;
    std::shared_ptr<const api::Allocation> allocation;
  };

  static Seat Of(const Pod& pod) {
    Seat seat{.node = pod.assignment->node->id, .shape = pod.shape, .started = pod.started};
    for (const Claim* claim : pod.claims) {
      if (claim->allocation) seat.devices.push_back({claim->allocation->demand, claim->allocation->result});
    }
    return seat;
  }

  NodeId node;
  std::shared_ptr<const Shape> shape;
  std::vector<Devices> devices;
  Instant started;
  // When it was first seen to be empty.
  std::optional<Instant> left;
};

// What a gang has lost, and may get back.
struct Loss {
  // Where pods ran that have failed or been deleted since it was last whole.
  std::vector<Seat> vacated;
  // The gang whose pod its own replaces, if that had another name.
  std::unique_ptr<workload::GangKey> heir_of;
  // Nodes are kept for it, or it has first call on others.
  bool restarting = false;
  // When the last eviction that has been counted was decided.
  Instant evicted_at;
};

// What has been counted for a gang in the history of usage.
struct Metered {
  std::string queue;
  std::string user;
  int64_t gpus = 0;
  Granted granted;
  // When its present run began, how long its earlier ones lasted, and its greatest size.
  std::optional<Instant> since;
  Duration ran{};
  int64_t most_gpus = 0;
  std::optional<Duration> declared;
  // Its creation, if its user's limit has refused it and it still waits.
  std::optional<Instant> limited_since;
};

struct StartEstimate {
  Instant at;
  // It rests on how long past jobs ran, and not only on what jobs have declared.
  bool learnt = false;

  auto operator<=>(const StartEstimate&) const = default;
};

// What reports say of a gang's turn.
struct Turn {
  // From 1, or 0 if it is far back or not queued.
  size_t place = 0;
  // Its pods past this many would be held up by a bound on `limiting` once those ahead of them had started.
  size_t within_quota = SIZE_MAX;
  const Queue* limiting = nullptr;

  bool operator==(const Turn&) const = default;
};

struct Reported {
  Turn turn;
  std::optional<StartEstimate> estimated_start;
  // The queue whose status counts it, and under which phase.
  Queue* counted_in = nullptr;
  std::string counted_as;
};

// A gang, with what the engine knows of it beyond the ledger. Every Gang in the engine is one.
struct GangInfo : Gang {
  static GangInfo& Of(Gang& gang) { return static_cast<GangInfo&>(gang); }

  // The cache keeps these.
  Summary summary;
  Loss loss;
  Tenancy tenancy;
  // Null unless its PodGroup describes its pods, or some of them come late.
  std::unique_ptr<PodSets> pod_sets;
  bool touched = false;

  // The lifecycle keeps these.
  Phase phase = Phase::kBlocked;
  // Why its pods, or some of them, are not in the scheduling queue.
  std::optional<Refusal> obstacle;
  Backoff backoff;
  PersistedState persisted;
  StoredState stored;
  std::optional<Instant> timer;

  // Each of these belongs to one stage: fairness, the scheduling queue, allocation, eviction, reports and reservations.
  Metered metered;
  Filing filing;
  Errand errand;
  Claimant claimant;
  Reported reported;
  bool reserves = false;
  // Its reservation has kept others waiting, so it goes before its equals.
  bool has_first_call = false;

  void NoteSize(const Pod& member) {
    if (key.source == workload::GangKey::Source::kLonePod) return;
    for (const auto& [resource, value] : member.shape->key.nominal) {
      summary.largest_member.at(resource) = std::max(summary.largest_member[resource], value);
    }
  }
  // For people, who know a job by its own name and not by that of the PodGroup that was made for it.
  [[nodiscard]] std::string title() const {
    return object && object->meta.controller ? api::KeyOf(key.ns, object->meta.controller->name) : name();
  }
  // Enough of its pods have finished to make up its minimum, now or when its status was written.
  [[nodiscard]] bool minimum_finished() const {
    return summary.finished >= spec.min_member || reported.counted_as == "Completed" ||
           (object && object->status.phase == "Completed");
  }
  [[nodiscard]] bool staged() const { return pod_sets && pod_sets->stages; }
  // Placeholders make up for late pods. With none to be had, the minimum is the pods that can exist.
  void FitMinimumToStage() {
    if (!staged()) return;
    const bool whole = nominates_placeholders() || (live == 0 && !admitted);
    const int32_t minimum = whole ? pod_sets->stages->whole : pod_sets->stages->due;
    // It is not a raised minimum, below which a gang may go on running.
    if (std::exchange(spec.min_member, minimum) < minimum) persisted.minimum_met = 0;
  }
  [[nodiscard]] bool in_dry_run() const { return pod_sets && pod_sets->in_dry_run; }
  [[nodiscard]] bool nominates_placeholders() const {
    return pod_sets && !pod_sets->placeholders.empty() && !nominated.empty();
  }
  // It holds quota or nodes for pods that do not exist yet.
  [[nodiscard]] bool holds_without_pods() const { return admitted && (!promised.empty() || nominates_placeholders()); }
  [[nodiscard]] bool is_group() const { return key.source == workload::GangKey::Source::kPodGroup; }
  // Its PodGroup, or else its first pod. It must have one or the other.
  [[nodiscard]] Anchor NaturalAnchor() const {
    if (!object) return {.kind = Anchor::Kind::kPod, .ref = (*members.begin())->object.meta.ref()};
    return {.kind = Anchor::Kind::kPodGroup, .ref = object->meta.ref(), .api_version = object->api_version};
  }
};

struct GangsByKey {
  bool operator()(const GangInfo* a, const GangInfo* b) const { return a->key < b->key; }
};

struct GangsByRank {
  bool operator()(const GangInfo* a, const GangInfo* b) const {
    const auto order = a->filing.rank <=> b->filing.rank;
    return std::is_eq(order) ? a->key < b->key : std::is_lt(order);
  }
};

}  // namespace berth::core
