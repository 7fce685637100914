#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "core/engine/gang/gang_info.h"
#include "core/engine/queue/order.h"

namespace berth::core {

// What can lift a refusal. A change to the nodes, devices, queues or policy can lift any, and is not listed.
enum class WakeEvent : uint8_t {
  // Resources or quota were given up.
  kFreed,
  // A pod came or went, or a volume or claim changed.
  kNeighbours,
  // There may be new pods to evict, or a new right to evict them.
  kVictims,
  // A reservation ended or moved.
  kReservation,
  // A gang ahead in the same queue left, or has another verdict.
  kQueueHead,
  // Its user holds fewer GPUs than before.
  kUserHoldings,
};
inline constexpr size_t kWakeEvents = 6;

// Waiting gangs that ask for the same thing on the same terms. Only the first is tried; its refusal holds for all.
struct EquivalenceClass {
  struct Key {
    QueueId queue;
    int32_t priority = 0;
    std::string user;
    Duration ran{};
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
    // It has looked for victims, or would have if there were any.
    bool may_evict = false;
    // A reservation kept its plan off some nodes.
    bool plan_kept_out = false;

    // What the rules between pods said of its pods, if only those made the refusal personal.
    std::optional<uint64_t> neighbours;

    [[nodiscard]] bool WakesOn(WakeEvent event) const;
  };

  const Key* key = nullptr;
  std::set<GangInfo*, GangsByRank> gangs;
  // Of each of them.
  Ask ask;
  // That of the first, when it was last worked out.
  Place place;

  // A cache for Surveyed.
  struct Reach {
    uint64_t epoch = 0;
    std::vector<PodKind> kinds;
    // By rank, the nodes that any of its pods could use.
    Bitset nodes;
  };
  mutable Reach reach;
  bool awake = true;
  // It was woken in this pass only for what had been freed, which those ahead of it may have taken since. Else 0.
  uint64_t on_spec_in = 0;
  // After a costly turn it is not tried again until then, and whether it has been woken meanwhile.
  Instant backoff_until;
  bool backing_off = false;
  // The last refusal. Kept while it is awake.
  std::optional<Sleep> sleep;
  // The last moment at which its refusal was known to hold.
  uint64_t refused_in = 0;
  // The ledger's epoch in which it was found to fit the empty cluster.
  uint64_t feasible_in = 0;
  // The epoch in which no room was found that it could reserve.
  uint64_t prospectless_in = 0;
  // Of the placeholders that it was last tried with.
  std::vector<std::shared_ptr<const Shape>> placeholder_shapes;

  [[nodiscard]] GangInfo& head() const { return **gangs.begin(); }
  const Reach& Surveyed(Ledger& ledger, bool exclusive_accelerators) const;
  [[nodiscard]] bool has_pod_sets() const { return !key->pod_sets.empty(); }
  [[nodiscard]] bool hopeless() const { return sleep && sleep->hopeless; }
  // No gang that ends will let it start, so others do not wait behind it.
  [[nodiscard]] bool stands_aside() const {
    return hopeless() || (sleep && (sleep->verdict.kind == Refusal::Kind::kClaim ||
                                    sleep->verdict.kind == Refusal::Kind::kUserLimit));
  }
};

// For a gang whose rank is set.
EquivalenceClass::Key ClassKeyOf(const GangInfo& gang);

}  // namespace berth::core
