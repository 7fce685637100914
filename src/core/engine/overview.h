#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "k8s/api/meta.h"
#include "model/devices/inventory.h"
#include "model/workload/membership.h"

// The engine's state for people to read. These are copies, so they may outlive it and cross threads. Accelerators are
// counted in thousandths, a device plugin's and DRA devices alike.
namespace berth::core {

struct QueueView {
  std::string name;
  // Empty for the root.
  std::string parent;
  int32_t depth = 0;
  int32_t weight = 1;
  bool closed = false;
  std::string problem;
  // As in QueueReport. Only Describe and DescribeNamespace set it.
  std::string warning;
  // These are of the queue and its descendants.
  api::ResourceList used;
  api::ResourceList waiting;
  // The unused part of admitted groups' minResources.
  api::ResourceList promised;
  // What its own jobs hold for pods that do not exist yet, by job.
  StringMap<api::ResourceList> holds;
  size_t running_gangs = 0;
  size_t waiting_gangs = 0;
  // Its own PodGroups by phase, as last reported.
  StringMap<int32_t> groups;
  // As stated, or else its share by weight of today's demand. A key with no bound is left out.
  api::ResourceList deserved;
  api::ResourceList guarantee;
  api::ResourceList capability;
  // The keys of which its spec states any amount.
  std::vector<std::string> bounded;
  // It or a queue above it has used its GPU-hours for the month.
  bool only_borrows = false;
  // What terminating pods of it and its descendants still hold. No part of `used`.
  api::ResourceList terminating;

  // What it uses of that key beyond what it deserves.
  [[nodiscard]] Quantity Borrowed(std::string_view key) const;
};

struct WaitView {
  workload::GangKey gang;
  std::string queue;
  int32_t priority = 0;
  Instant created;
  int32_t minimum = 0;
  int32_t waiting_pods = 0;
  int32_t running_pods = 0;
  // What its next step needs: its minimum, or one more member.
  api::ResourceList ask;
  // As in a pod's condition.
  std::string reason;
  std::string message;
  // From 1, among the gangs of its queue that can start once there is room. 0 if it is not one of them.
  size_t place = 0;
  std::optional<Instant> estimated_start;
  // What the estimate rests on: "declared" run times alone, or "learnt" ones too. Empty without one.
  std::string estimate_kind;
  std::string user;
};

struct Tenant {
  api::Ref pod;
  // Both are empty for another scheduler's pod.
  std::string gang;
  std::string queue;
  int64_t accelerators = 0;
  // Its DRA devices, each as "driver/pool/device".
  std::vector<std::string> devices;
  // How much it has of each of those. Pods that share a claim have equal parts of it.
  std::vector<int64_t> portions;
  bool terminating = false;
};

struct NodeView {
  std::string name;
  // It is neither cordoned nor down.
  bool open = false;
  int64_t accelerators = 0;
  int64_t free_accelerators = 0;
  // The pods that hold accelerators, by name.
  std::vector<Tenant> tenants;
  // Why it is not open: "cordoned", "down" or "outside the pool".
  std::string_view closure;
  // The device plugin's part of the two counts above.
  int64_t plugin_accelerators = 0;
  int64_t free_plugin_accelerators = 0;
  std::vector<berth::devices::DeviceState> devices;
  // Jobs keep failing on it, so it is the last choice.
  bool avoided = false;
  // Why ordinary GPU pods keep off it although it is open: "in maintenance" or "tainted KEY=VALUE:EFFECT".
  std::string restriction;
};

struct BookingView {
  std::string name;
  Instant start;
  Instant end;
  // None for maintenance.
  std::vector<std::string> queues;
  std::vector<std::string> nodes;
  // Why it does not have all its nodes. Empty if it has.
  std::string problem;
};

struct Overview {
  // Each parent before its children, and siblings by name.
  std::vector<QueueView> queues;
  // By queue, and then in the order of its line.
  std::vector<WaitView> waits;
  // By name.
  std::vector<NodeView> nodes;
  // By name, without those that have ended.
  std::vector<BookingView> bookings;
  api::ResourceList capacity;
  // The earliest end of a grace period among the terminating pods that berth has evicted, and how many there are.
  std::optional<Instant> oldest_victim_due;
  size_t victims = 0;
};

// What stands between one waiting gang and its start.
struct Diagnosis {
  struct Holder {
    // A gang as "namespace/name", or another scheduler's pod.
    std::string name;
    std::string queue;
    Quantity amount;
    Instant since;
    // The part of `amount` that is held for pods that do not exist yet.
    Quantity without_pods;
  };

  // A pod in its way, and until when.
  struct Blocker {
    // "namespace/name".
    std::string pod;
    std::string queue;
    // Reads on from the pod: "is in its cool-down".
    std::string cause;
    std::optional<Instant> until;
  };

  // A node that is cordoned, or one of its devices that is cordoned or tainted.
  struct Cordon {
    std::string node;
    // "driver/pool/device", or just the last. Empty for the node.
    std::string device;
    std::string taint;
    // The engine does not know this.
    std::string reason;
  };

  // What its place in line rests on, among gangs of its priority.
  struct Ranking {
    // Its user's in its queue: now, and on average of late.
    double held_gpus = 0;
    double recent_gpus = 0;
    // Nothing if neither it nor its user's past jobs tell.
    std::optional<Duration> expected_length;
    bool learnt = false;
    bool would_borrow = false;
  };

  // A job that would have to move for it to start now.
  struct Move {
    std::string name;
    std::string ns;
    std::string queue;
    std::string user;
    std::vector<std::string> from;
    std::vector<std::string> to;
    bool movable = false;
  };

  WaitView wait;
  size_t line_length = 0;
  // Nothing where the order is by creation.
  std::optional<Ranking> ranking;
  // Empty unless only fragmentation keeps it out.
  std::vector<Move> moves;
  // The resource that it is short of, or empty if no amount of anything would help. The amount is zero if it shows only
  // once the pods are placed.
  std::string resource;
  Quantity needed;
  // The queue whose bound it meets. If that is empty, the figures below are of the nodes that its pods could use.
  std::string limiting_queue;
  // That bound is the one on each user, and the figures are of this gang's user.
  bool user_limited = false;
  size_t nodes = 0;
  Quantity in_use;
  // Nothing where that cannot be counted, as for devices that any number of claims may share.
  std::optional<Quantity> free;
  // The greatest first.
  std::vector<Holder> holders;
  // The pods that are stopping for it.
  std::vector<Blocker> awaited;
  // The pods that it could evict if nothing protected them, and what else there is to say of eviction.
  std::vector<Blocker> protected_pods;
  std::string eviction;
  // If it is short of nodes: those that its pods select, whatever their state, and the tainted devices there.
  std::vector<std::string> selected_nodes;
  std::vector<Cordon> cordons;
};

}  // namespace berth::core
