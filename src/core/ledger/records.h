#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <vector>

#include "base/bitset.h"
#include "core/constraints/volumes.h"
#include "core/ledger/refusal.h"
#include "core/ledger/shape.h"
#include "core/numa/account.h"
#include "k8s/api/cluster.h"
#include "k8s/api/dra.h"
#include "k8s/api/pod.h"
#include "model/workload/extended_claim.h"
#include "model/workload/membership.h"
#include "model/workload/traits.h"

namespace berth::core {

struct Claim;
struct Gang;
struct Pod;

// How firmly a pod has its room, or a claim its devices.
enum class State : uint8_t {
  // Kept for it until the pods that have it now are gone.
  kNominated,
  // Decided, and being written.
  kAssumed,
  kBound,
  kTerminating,
};

// What one unit of a device plugin's resource counts as, under each GPU key.
struct GpuRate {
  ResourceId resource;
  Amounts each;

  bool operator==(const GpuRate&) const = default;
};

// Why a pod is evicted, as far as that bears on what may happen to its gang afterwards.
enum class Ground : uint8_t { kOwnCause, kReclaim, kPreempt, kSpareMember, kRebalance, kYield, kOverstay, kMove };

struct Node {
  NodeId id;
  // False for a node that only pods or claims name. Its object is then blank.
  bool exists = false;
  std::shared_ptr<const api::Node> object;
  // berth may place pods on it, and evict them.
  bool in_pool = true;
  // It is in the pool and neither cordoned nor down, so what it has counts towards the cluster.
  bool open = false;
  // It is down or gone, so no kubelet will stop its pods.
  bool silent = false;
  // Its device plugin offers fewer accelerators than the most that it has.
  bool degraded = false;
  int32_t most_listed = 0;
  // Jobs keep failing on it, so it is the last choice.
  bool avoided = false;
  Totals allocatable;
  // The resources that it lists, even as zero.
  Bitset listed;
  Totals used;
  // In no order.
  std::vector<Pod*> pods;
  std::vector<Claim*> claims;
  // How many of the pods have accelerators.
  int32_t accelerated_pods = 0;
  // How many pods are terminating and claims without a live user, and at least as many thousandths as those hold.
  int32_t leavers = 0;
  int64_t leaving_accelerators = 0;
  // In thousandths, each as a whole one: its own DRA devices in this epoch, and those of its claims with a live user.
  int64_t devices = 0;
  int64_t kept_devices = 0;
  // Its place among the existing nodes by name, in this epoch.
  size_t rank = 0;
  // For this epoch too: a small number for its kind of accelerator, and how many of those it has.
  uint32_t model = 0;
  int32_t accelerators = 0;
  // What its labels call the accelerators of its device plugin. May be empty.
  std::string product;
  // Empty unless some queue states a GPU key.
  std::vector<GpuRate> gpu_rates;
  // Rises whenever one of its devices is released.
  uint64_t release_stamp = 0;

  [[nodiscard]] const std::string& name() const { return object->meta.name; }
  [[nodiscard]] Quantity Free(ResourceId key) const { return allocatable[key] - used[key]; }
  // What these amounts of its resources count as under the GPU keys.
  [[nodiscard]] Amounts GpusIn(const Amounts& amounts) const;
  // Whether a pod of this shape takes that resource from the node itself, and not through a DeviceClass.
  [[nodiscard]] bool Supplies(const Shape& shape, ResourceId key) const {
    return shape.key.served.empty() || listed.Test(key.index()) ||
           std::ranges::find(shape.key.served, key) == shape.key.served.end();
  }
  // The last resource of which it has less free than the shape asks, since a missing GPU says more than the CPU that is
  // missing with it. Invalid if there is none.
  [[nodiscard]] ResourceId Lacks(const Shape& shape) const {
    for (const auto& [key, value] : std::views::reverse(shape.key.requests)) {
      if (value > Free(key) && Supplies(shape, key)) return key;
    }
    return {};
  }
};

// A claim's hold on its devices.
struct Allocation {
  std::shared_ptr<const api::Allocation> result;
  devices::DemandPtr demand;
  State state = State::kBound;
  Amounts charges;
  // The queue of its first user. Null if berth has placed none.
  Queue* payer = nullptr;
  bool pinned = false;
  // Null if it is tied to no one node.
  Node* node = nullptr;
  // Set if the claim serves a pod's extended resources and is yet to be created.
  std::shared_ptr<const workload::ExtendedClaim> to_create;
  // The moment at which it was made or first seen.
  uint64_t moment = 0;
  // No Start has handed it out yet.
  bool unwritten = false;
};

struct Claim {
  std::string key;
  // Null if the claim is named but does not exist.
  std::unique_ptr<api::ResourceClaim> object;
  devices::DemandPtr demand;
  std::optional<Allocation> allocation;
  std::vector<Pod*> named_by;
  // Assigned pods that name it, and those of them that are not terminating.
  int32_t users = 0;
  int32_t live_users = 0;
  // When a release was last asked for, if the object has not changed since.
  std::optional<Instant> release_asked;
  // When it was first seen to wait only for its deallocation.
  std::optional<Instant> abandoned;
  bool stale = false;
};

struct Assignment {
  Node* node = nullptr;
  State state = State::kBound;
  VolumePlan volumes;
  // Null unless the node's kubelet aligns it.
  NumaUsePtr numa;
  // It is terminating on a silent node and past its grace period, so its queue no longer pays.
  bool lost = false;
};

struct Pod {
  api::Pod object;

  // Derived from the objects when the pod is attached.
  std::shared_ptr<const Shape> shape;
  workload::Traits traits;
  // Null for another scheduler's pod.
  Gang* gang = nullptr;
  workload::Membership membership;
  workload::Position position;
  std::vector<Claim*> claims;
  // The one of `claims` that serves its extended resources, or would.
  Claim* extended = nullptr;
  // Why it cannot be placed on any node. Only for a pod that waits.
  std::unique_ptr<Refusal> blocker;
  // Something of its own besides its shape bears on where it fits, so no verdict on another pod holds for it.
  bool solo = false;

  // Set by the ledger, which counts assumed and bound alike.
  std::optional<Assignment> assignment;
  // Its place in Ledger::RunningIn.
  size_t running_at = 0;
  // Its assignment's zones, from a change until it is next counted.
  NumaUsePtr last_numa;

  // What the engine has decided and the object does not show yet.
  struct Assumption {
    std::string node;
    VolumePlan volumes;
  };
  std::unique_ptr<Assumption> assumed;
  struct Eviction {
    Instant at;
    // The gang that needed its room, or null.
    std::shared_ptr<const workload::GangKey> for_gang;
    Ground ground = Ground::kOwnCause;
    // It runs on until its notice is over.
    bool deferred = false;
    bool cuts_grace = false;
  };
  std::unique_ptr<Eviction> evicted;
  // It was let into what is reserved for another gang because it said that it would end by then.
  std::optional<Instant> leave_by;

  // When it began to run, and the moment at which it was placed or first seen.
  Instant started;
  uint64_t moment = 0;

  // It has been told when it will be evicted.
  struct Warning {
    Instant due;
    // The gang that needs its room. Null if it is above a ceiling, or nobody has claimed it since a restart.
    std::shared_ptr<const workload::GangKey> for_gang;
    // What it said of its last checkpoint at the time.
    std::string checkpoint;
    bool for_booking = false;
  };
  std::unique_ptr<Warning> warning;

  // After a refused binding or eviction, it is not tried again until then.
  Instant rest_until;
  int32_t failures = 0;
  std::string failure;
  // Others have been evicted for it. If its binding then fails, nobody else is until `evicts_from`.
  bool won_eviction = false;
  Instant evicts_from;
  int32_t refused_evictions = 0;
  Instant eviction_refused_at;

  // It was running before berth took the cluster over, and has asked for no more protection since.
  bool adopted = false;
  // It is known to have started under today's rules.
  bool stamped = false;
  // Its grace period, or once it is deleted what was left of that, is longer than a borrower's may be.
  bool slow_to_stop = false;
  // What it was last counted with on a node, from a change until it is next counted.
  Amounts last_requests;

  // It has been counted before.
  bool seen = false;
  // Packing has counted it into the mix of demand.
  bool sampled = false;
  // False from a change until it is next counted.
  bool attached = false;

  [[nodiscard]] const std::string& name() const { return object.meta.name; }
  [[nodiscard]] int64_t accelerators() const { return shape->key.accelerators; }
  [[nodiscard]] bool Has(State state) const { return assignment && assignment->state == state; }
  [[nodiscard]] bool under_notice() const { return evicted && evicted->deferred; }
  // More than free resources bears on which nodes it fits.
  [[nodiscard]] bool particular() const { return solo || shape->key.neighbours; }
  // It has no node, and wants one.
  [[nodiscard]] bool pending() const {
    return object.spec.node_name.empty() && !assumed && !object.finished() && !object.meta.deleted;
  }
  // When it is known to end, if that is still ahead.
  [[nodiscard]] std::optional<Instant> KnownEnd(Instant now) const {
    if (leave_by) return std::max(*leave_by, now);
    const std::optional<Duration>& limit = shape->key.run_limit;
    if (!limit || started + *limit < now) return std::nullopt;
    return started + *limit;
  }
};

struct PodsByName {
  bool operator()(const Pod* a, const Pod* b) const { return workload::NaturallyBefore(a->name(), b->name()); }
};

}  // namespace berth::core
