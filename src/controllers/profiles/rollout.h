#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/string_map.h"
#include "controllers/settings/profiles.h"
#include "k8s/api/json.h"
#include "k8s/api/meta.h"
#include "model/tuning/catalogue.h"
#include "model/tuning/node_marks.h"

// The roll-out's decisions, without I/O. All its state is in the nodes' annotations.
namespace berth::profiles {

// A node's pod of the driver's DaemonSet.
struct DriverPod {
  api::Ref ref;
  // The driver that it should have and lacks: a name for it, and its image. Both are empty if it is up to date.
  std::string wanted_revision;
  std::string wanted_image;
  bool ready = false;
  bool deleted = false;

  bool operator==(const DriverPod&) const = default;
};

struct Node {
  api::Ref ref;
  api::Labels labels;
  bool cordoned = false;
  bool ready = false;
  // Through berth-agent or a device plugin.
  bool offers_gpus = false;
  // As the kubelet reports them.
  std::string boot_id;
  bool runs_crio = false;
  std::optional<tuning::Report> report;
  std::optional<tuning::Turn> turn;
  std::optional<tuning::Upkeep> upkeep;
  std::set<std::string> stranded;
  std::optional<DriverPod> driver_pod;
  // A Reservation for maintenance has it now.
  bool in_maintenance = false;

  bool operator==(const Node&) const = default;
};

// Throws FieldError.
Node DecodeNode(api::Json object);

// How far a node is from what it should have, whether or not it is taking its turn.
struct Standing {
  // kNeedsReboot is for a reboot that the agent may not do.
  enum class State : uint8_t { kPending, kApplied, kNeedsRestart, kNeedsReboot, kFailed };

  State state = State::kApplied;
  std::string message;
  // The profile that it should have, or else the one that it is giving up.
  std::string profile;
  // The key of the Tuned object whose recommendation it should follow, or empty.
  std::string tuned;
  bool paused = false;
};

// What still runs on a node, apart from the pods that belong to the node itself.
struct Occupancy {
  // As "namespace/name".
  std::vector<std::string> gangs;
  std::vector<api::Ref> pods;
  // Those of `pods` that are not yet on their way out.
  std::vector<api::Ref> to_evict;
};

class Rollout {
 public:
  // Keeps references to all three.
  Rollout(const tuning::Catalogue& catalogue, const StringMap<Node>& nodes, const Settings& settings)
      : catalogue_(catalogue), nodes_(nodes), settings_(settings) {}

  [[nodiscard]] Standing StandingOf(const Node& node) const;

  struct Call {
    const Node* node = nullptr;
    tuning::Turn turn;
  };
  // The next turn to begin, if one may now.
  [[nodiscard]] std::optional<Call> NextInLine(Instant now) const;

  // Whether Advance reads the node's occupancy.
  [[nodiscard]] bool IsBeingEmptied(const Node& node) const;
  // What becomes of the node's turn. Nothing means that it is over.
  [[nodiscard]] std::optional<tuning::Turn> Advance(const Node& node, const Occupancy& occupancy, Instant now) const;

 private:
  [[nodiscard]] tuning::Turn Empty(const Node& node, const Occupancy& occupancy, Instant now) const;
  [[nodiscard]] std::optional<Call> NextReset(Instant now) const;
  [[nodiscard]] bool IsHeldBack(const Node& node) const;
  // For every cause but tuning.
  [[nodiscard]] std::optional<tuning::Turn> AdvanceUpkeep(const Node& node, Instant now) const;

  const tuning::Catalogue& catalogue_;
  const StringMap<Node>& nodes_;
  const Settings& settings_;
};

}  // namespace berth::profiles
