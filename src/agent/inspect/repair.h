#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/node/state.h"
#include "k8s/api/json.h"

// What is done about a failed GPU, by its fault and its history. No I/O.
namespace berth::agent {

struct RepairSettings {
  bool reset = true;
  bool reboot = false;
  // A GPU that fails within this long of a repair stays out.
  Duration probation = std::chrono::hours(168);
};

// Throws FieldError.
RepairSettings ReadRepairSettings(api::Json section);

// What NVIDIA prescribes for that fault.
tuning::Remedy RemedyFor(const Fault& fault);

class RepairHistory {
 public:
  // Keeps references to both.
  RepairHistory(std::vector<Repair>& entries, const RepairSettings& settings, std::string boot_id, Instant now)
      : entries_(entries), settings_(settings), boot_id_(std::move(boot_id)), now_(now) {}

  // Notes how the GPU is now. `unfit` says why it has not passed its test, and counts only once `patience_over`.
  void Observe(const std::optional<Fault>& fault, const std::string& unfit, bool patience_over);
  void Add(std::string fault, tuning::Remedy remedy, Repair::Outcome outcome, std::string detail = {});

  // Until it is uncordoned, or a reboot helps where a reset has not.
  [[nodiscard]] bool stays_out() const {
    return !entries_.empty() && entries_.back().outcome == Repair::Outcome::kFailed;
  }
  // What to do now about a fault that calls for `prescribed`.
  [[nodiscard]] tuning::Remedy Next(tuning::Remedy prescribed) const;

 private:
  std::vector<Repair>& entries_;
  const RepairSettings& settings_;
  std::string boot_id_;
  Instant now_;
};

}  // namespace berth::agent
