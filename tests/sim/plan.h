#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "scheduler/inputs/config.h"
#include "sim/census.h"
#include "sim/chance.h"

namespace berth::sim {

// One user's submission.
struct Work {
  enum class Kind : uint8_t { kLonePods, kPodGroup, kLabelledGang, kVolcanoJob, kSuspendedJob };
  enum class Gpus : uint8_t { kNone, kPlugin, kTemplate, kSharedClaim, kExtended };
  // What its pods have from their creation, to keep what they get.
  enum class Shield : uint8_t { kNone, kNotPreemptable, kSystemPriority, kCooldown, kLongGrace };

  std::string name;
  Kind kind = Kind::kLonePods;
  std::string queue;
  int size = 1;
  int minimum = 1;
  int cpus = 1;
  Gpus gpus = Gpus::kNone;
  int gpu_count = 1;
  bool urgent = false;
  bool has_budget = false;
  // Its budget lets no pod go, and not just one at a time.
  bool tight_budget = false;
  Shield shield = Shield::kNone;
  bool states_min_resources = false;
  // Of a Volcano Job: its action when a pod fails or is evicted, or empty.
  std::string reaction;
  // Of other kinds: whether lost pods are made again, under the same names.
  bool replaces_pods = true;
  bool movable = false;
  // Its berth.dev/eviction-notice in seconds, or 0, and whether its pods say when they have saved their work.
  int notice = 0;
  bool saves = false;
};

// The queue that another namespace names as its own.
inline constexpr const char* kRivalQueue = "theirs";
// The pod whose binding is always refused.
inline constexpr std::string_view kRefusedPod = "refused";

struct QueuePlan {
  std::string name;
  std::string parent;
  // Negative where it states none.
  Amounts ceiling{};
  Amounts deserved{};
  bool caps_memory = false;
};

// One request in so many meets each of these. Zero is never.
struct Odds {
  int refusal = 0;
  int lost_reply = 0;
  int late_write = 0;
  int conflict = 0;
  int interference = 0;
  int crash = 0;
  // Of deliveries of watch events.
  int repeat = 0;
};

// All that a seed settles before its run begins. Each seed leaves out some features and some faults, which lets the
// rest go deeper than an even mix would.
struct Plan {
  static Plan Draw(Chance& chance);

  scheduler::Config config;
  std::vector<Amounts> nodes;
  bool binding_conditions = false;
  std::vector<QueuePlan> queues;
  std::vector<Work> works;

  // How long faults go on, and how many come unprompted in that time.
  Duration storm{};
  int mishaps = 0;
  Odds odds;
  // The longest that a request, a watch event and a stand-in take while they do.
  Duration latency{};
  Duration watch_lag{};
  Duration cluster_lag{};
  // Afterwards all work is let finish, and new pods ask for all that the nodes have.
  bool drains = false;
  // Tenants try to get past the rules, and every queue that takes work states all that it deserves.
  bool rogues = false;
  // Some work is movable or asks for notice, and nodes are booked.
  bool big_jobs = false;
  // The maxReclaimDelay that `config` gives. Nothing for never.
  std::optional<Duration> reclaim_delay = std::chrono::minutes(10);
};

}  // namespace berth::sim
