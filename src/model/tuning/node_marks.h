#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "k8s/api/meta.h"

// The annotations of a Node through which its agent and the roll-out talk. Each has one writer, and a version.
namespace berth::tuning {

inline constexpr std::string_view kReportAnnotation = "berth.dev/tuning";
inline constexpr std::string_view kTurnAnnotation = "berth.dev/tuning-restart";
inline constexpr std::string_view kUpkeepAnnotation = "berth.dev/gpu-upkeep";
inline constexpr std::string_view kStrandedAnnotation = "berth.dev/stranded-pods";

// What must start afresh before all settings are in force. A reboot includes the kubelet.
enum class Restart : uint8_t { kNone, kKubelet, kReboot };

// The agent's. A node that has no profile, and nothing left to revert, has none.
struct Report {
  // The profile that the node has, is failing to get, or is giving up.
  std::string profile;
  // Of that profile. Empty while it is being reverted.
  std::string revision;
  // Empty if there is none.
  std::string failure;
  Restart restart = Restart::kNone;
  std::string restart_reason;
  bool may_reboot = false;
  std::string boot_id;
  // The runtime handler that a RuntimeClass must name to work here.
  std::string handler;
  std::vector<std::string> warnings;

  bool operator==(const Report&) const = default;
};

enum class Remedy : uint8_t { kNone, kReset, kReboot };
inline constexpr std::array<std::string_view, 3> kRemedyWords = {"none", "reset", "reboot"};

// The agent's, on a node with GPUs.
struct Upkeep {
  std::string boot_id;
  // It has closed the driver, as it was asked to.
  bool released = false;
  // Those that have passed their test and have no fault.
  int64_t usable_gpus = 0;
  // What it asks a turn for, a name for that request, and why.
  Remedy remedy = Remedy::kNone;
  std::string request;
  std::string reason;
  // A version that it can install and does not have, and the version that it has installed in this turn.
  std::string wanted_driver;
  std::string installed_driver;
  // Why it could not do its part of this turn, or empty.
  std::string failure;

  bool operator==(const Upkeep&) const = default;
};

// The roll-out's, while it has the node out of service.
struct Turn {
  // A driver's upgrade has the three steps from kReleasing on in place of kRestarting. A reset has only kRestarting.
  enum class Step : uint8_t { kWaitingForGangs, kDraining, kRestarting, kReleasing, kReplacing, kTesting, kFailed };
  enum class Cause : uint8_t { kTuning, kDriverPod, kHostDriver, kReboot, kReset };

  Cause cause = Cause::kTuning;
  // For tuning, these three are the report's, as it was when the step began. For another cause, the first describes it,
  // and the second is the new driver or the agent's request.
  std::string profile;
  std::string revision;
  std::string boot_id;
  Step step = Step::kWaitingForGangs;
  Instant since;
  // Someone else had cordoned the node, so it stays so.
  bool was_cordoned = false;
  // It offered GPUs when its turn began, and is not back until it does again.
  bool had_gpus = false;
  // How many must be usable with the new driver.
  int64_t gpus = 0;
  // What the step waits for, or why it failed.
  std::string message;

  // The other GPUs of a node go on working through a reset.
  [[nodiscard]] bool cordons() const { return cause != Cause::kReset; }
  [[nodiscard]] bool Is(Cause wanted, Step at) const { return cause == wanted && step == at; }
  bool operator==(const Turn&) const = default;
};

std::string_view NameOf(Turn::Step step);

std::string Encode(const Report& report);
std::string Encode(const Turn& turn);
std::string Encode(const Upkeep& upkeep);
// The UIDs of the pods whose GPU cannot go on, and which a controller will make again. Empty for none.
std::string EncodeStranded(const std::set<std::string>& pods);

// Nothing if the annotation is absent. One that cannot be read gives a report or a turn that has failed.
std::optional<Report> ReportOf(const api::Labels& annotations);
std::optional<Turn> TurnOf(const api::Labels& annotations);
// One that cannot be read counts as absent.
std::optional<Upkeep> UpkeepOf(const api::Labels& annotations);
std::set<std::string> StrandedOf(const api::Labels& annotations);

}  // namespace berth::tuning
