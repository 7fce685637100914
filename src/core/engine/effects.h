#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "core/constraints/volumes.h"
#include "k8s/api/dra.h"
#include "k8s/api/meta.h"
#include "k8s/api/reservation.h"
#include "k8s/api/scheduling.h"
#include "k8s/api/topology.h"
#include "model/workload/extended_claim.h"

namespace berth::core {

struct ClaimUse {
  // Its uid is empty if the claim is yet to be created.
  api::Ref claim;
  std::shared_ptr<const api::Allocation> allocation;
  // This Start chose the allocation, and writes it. Otherwise it is there already, or an earlier Start is writing it,
  // and the pod is only to be added to reservedFor. Several pods of one Start may have the same fresh claim.
  bool fresh = false;
  // Set if the claim serves the pod's extended resources, and must first be created under the name given.
  std::shared_ptr<const workload::ExtendedClaim> create;
};

struct Binding {
  api::Ref pod;
  std::string node;
  std::vector<ClaimUse> claims;
  VolumePlan volumes;
};

// Pods that start together. No pod is bound before the claims and volumes of all of them are ready.
struct Start {
  std::vector<Binding> bindings;
  std::string queue;
};

// The object that carries a gang's or a queue's annotations.
struct Anchor {
  enum class Kind : uint8_t { kPod, kPodGroup, kQueue };

  Kind kind = Kind::kPod;
  api::Ref ref;
  // As api::PodGroup has it.
  std::string_view api_version;
};

// Sets one berth.dev/ annotation, or removes it if `value` is empty.
struct Annotation {
  Anchor on;
  std::string key;
  std::string value;
};

inline constexpr std::string_view kCollisionReason = "DeviceCollision";

struct Eviction {
  api::Ref pod;
  // One of those in docs/gangs.md.
  std::string reason;
  // Who needed the room, and why.
  std::string message;
  // In place of the pod's own grace period. The pod may be terminating already.
  std::optional<Duration> grace;
  // The pod is to be deleted, whatever its disruption budgets say.
  bool forced = false;
  bool only_if_unstarted = false;
};

// Evictions with one purpose. After a refusal, those not yet sent are to be dropped, and reported as failed too.
struct EvictionPlan {
  // Must be stored before the first eviction, so that the room is still the gang's after a restart.
  std::optional<Annotation> annotation;
  std::vector<Eviction> evictions;
  // Tell people, and evict nothing.
  bool report_only = false;
};

// Clears the allocation and reservations of a claim that no running pod uses, unless it has changed since.
struct ClaimRelease {
  api::Ref claim;
  std::string resource_version;
  // It was made for a pod's extended resources, and is to be deleted as well.
  bool remove = false;
};

// Two claims that overbook a device, a counter or a capacity. Told once, and again if `repaired` changes.
struct Collision {
  // The one that gives way, if either can.
  api::Ref claim;
  api::Ref rival;
  // It ends without anyone's help.
  bool repaired = false;
  std::string message;
};

// A warning to put on a pod.
struct Notice {
  api::Ref pod;
  // A constant.
  std::string_view reason;
  std::string message;
  // `pod` is a node.
  bool on_node = false;
};

// Everything here counts in the engine at once.
struct Effects {
  std::vector<Start> starts;
  std::vector<EvictionPlan> evictions;
  std::vector<ClaimRelease> releases;
  std::vector<Annotation> annotations;
  std::vector<Collision> collisions;
  std::vector<Notice> notices;
  // When to call Decide again if nothing happens before.
  std::optional<Instant> wake;
  // It has run out of steps, and is to be called again at once.
  bool unfinished = false;
};

// The PodScheduled=False condition of a waiting pod.
struct PodWait {
  api::Ref pod;
  std::string reason;
  std::string message;
};

struct GroupReport {
  Anchor group;
  // Its conditions carry no times.
  api::PodGroupStatus status;
};

struct QueueReport {
  api::Ref queue;
  api::QueueStatus status;
  // What is wrong with the queue or its place in the tree. Empty if nothing is.
  std::string problem;
  // What is likely a mistake, but stops nothing.
  std::string warning;
};

struct HyperNodeReport {
  api::Ref hypernode;
  api::HyperNodeStatus status;
};

struct ReservationReport {
  api::Ref reservation;
  // Its conditions carry no times.
  api::ReservationStatus status;
};

// The present state of whatever may have changed since the last report. Some of it may be as the objects have it.
struct Report {
  std::vector<PodWait> waits;
  std::vector<GroupReport> groups;
  std::vector<QueueReport> queues;
  std::vector<HyperNodeReport> hypernodes;
  std::vector<ReservationReport> reservations;
};

}  // namespace berth::core
