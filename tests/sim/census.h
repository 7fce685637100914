#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "fake_server/store.h"

namespace berth::sim {

using fake::At;
using fake::Change;
using fake::IntIn;
using fake::Json;
using fake::TextIn;

// Whole CPUs, a device plugin's GPUs, and DRA devices, under the names that a quota has for them.
enum Resource : uint8_t { kCpus, kGpus, kDevices };
inline constexpr std::array<std::string_view, 3> kResourceNames = {"cpu", "nvidia.com/gpu", "deviceclass/gpu"};
using Amounts = std::array<int, kResourceNames.size()>;

// `absent` stands for each resource that the list lacks.
Amounts AmountsIn(const Json& list, int absent = 0);
void AddTo(Amounts& sum, const Amounts& more, int times = 1);

// The facts about the objects that stand-ins and invariants go by. They are read from the server's JSON, with none of
// berth's code.
struct Census {
  // What a pod, or a template for one, asks for.
  struct Ask {
    // Its devices are those of a claim of its own.
    Amounts amounts{};
    std::string claim_template;
    std::string shared_claim;

    static Ask Of(const Json& pod_spec);
  };

  struct Pod {
    std::string uid;
    std::string owner;
    // The name under which it was submitted, and that of its PodGroup, its group label or else itself.
    std::string work;
    std::string gang;
    std::string queue;
    Ask ask;
    std::string node;
    // Empty if it has none, or none yet.
    std::string claim;
    std::string phase;
    bool deleted = false;
    // The message of its condition PodScheduled=False.
    std::string why;
    // It may not be evicted: now, and from its creation.
    bool pinned = false;
    bool born_pinned = false;
    // It asks for memory, which only a pod that passes its queue's ceiling does.
    bool trespasses = false;
    // Its berth.dev/evict-at.
    std::optional<Instant> evict_at;
    bool wants_notice = false;
    bool checkpointed = false;

    [[nodiscard]] bool ended() const { return phase == "Succeeded" || phase == "Failed"; }
    [[nodiscard]] bool holds_room() const { return !node.empty() && !ended(); }
    [[nodiscard]] bool needs_claim() const { return ask.amounts[kDevices] > 0 || !ask.shared_claim.empty(); }
  };

  struct Claim {
    std::string owner;
    int count = 0;
    // As "NODE/DEVICE", all of one node.
    std::vector<std::string> devices;
    std::string node;
    // The uids in reservedFor.
    std::vector<std::string> users;
    bool deleted = false;
  };

  struct Group {
    int minimum = 0;
    // What the minimum was before it was last raised, or 0 if it never was.
    int raised_from = 0;
  };

  struct Node {
    bool exists = false;
    bool cordoned = false;
    bool silent = false;
    bool ever_silent = false;
    Amounts offers{};
    // The most that it ever offered, which is what a scheduler whose watch lags may believe.
    Amounts most{};
    std::vector<std::string> devices;
  };

  // As it last was, if it does not exist.
  struct Queue {
    bool exists = false;
    std::string parent;
    Amounts ceiling{};
    Amounts deserved{};
  };

  // What pods that have a node and have not ended hold. A shared claim counts once.
  struct Use {
    StringMap<Amounts> by_node;
    // Of each queue and those below it, less the deleted pods that may be lost with their node.
    StringMap<Amounts> by_queue;
  };

  StringMap<Pod> pods;
  StringMap<Claim> claims;
  StringMap<Group> groups;
  StringMap<Node> nodes;
  StringMap<Queue> queues;
  // The gangs of which a pod has ever succeeded.
  std::set<std::string> finishing;

  // Of a pod or a template.
  static bool IsPinned(const Json& pod);

  void Note(std::string_view key, const Json& object, Change change);

  [[nodiscard]] const Pod* PodWithUid(std::string_view uid) const;
  // The queue and those above it, but for the root.
  [[nodiscard]] std::vector<std::string> Lineage(const std::string& queue) const;
  [[nodiscard]] Use InUse() const;
  // For a trace.
  [[nodiscard]] std::string Describe(std::string_view key, const Json& object) const;
};

// The uid of the object's first owner, or empty.
std::string_view OwnerOf(const Json& object);

}  // namespace berth::sim
