#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "k8s/api/meta.h"

// The two annotations of a Node through which its agent and the roll-out talk. Each has one writer, and a version.
namespace berth::tuning {

inline constexpr std::string_view kReportAnnotation = "berth.dev/tuning";
inline constexpr std::string_view kTurnAnnotation = "berth.dev/tuning-restart";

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

// The roll-out's, while it has the node out of service.
struct Turn {
  enum class Step : uint8_t { kWaitingForGangs, kDraining, kRestarting, kFailed };

  // These three are the report's, as it was when the step began.
  std::string profile;
  std::string revision;
  std::string boot_id;
  Step step = Step::kWaitingForGangs;
  Instant since;
  // Someone else had cordoned the node, so it stays so.
  bool was_cordoned = false;
  // It offered GPUs when its turn began, and is not back until it does again.
  bool had_gpus = false;
  // What the step waits for, or why it failed.
  std::string message;

  bool operator==(const Turn&) const = default;
};

std::string_view NameOf(Turn::Step step);

std::string Encode(const Report& report);
std::string Encode(const Turn& turn);

// Nothing if the annotation is absent. One that cannot be read gives a report or a turn that has failed.
std::optional<Report> ReportOf(const api::Labels& annotations);
std::optional<Turn> TurnOf(const api::Labels& annotations);

}  // namespace berth::tuning
