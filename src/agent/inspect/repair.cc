#include "agent/inspect/repair.h"

#include "k8s/api/settings.h"

namespace berth::agent {
namespace {

using tuning::Remedy;

constexpr size_t kLongestHistory = 10;
constexpr uint64_t kFallenOffTheBus = 79;
// Another program may have had the GPU open.
constexpr Duration kPauseAfterRefusal = std::chrono::hours(1);

}  // namespace

RepairSettings ReadRepairSettings(api::Json section) {
  api::RejectUnknownKeys(section, {"reset", "reboot", "probation"});
  RepairSettings settings{.reset = section["reset"].Bool(true), .reboot = section["reboot"].Bool()};
  if (section["probation"]) settings.probation = api::ReadPositiveSpan(section["probation"]);
  return settings;
}

Remedy RemedyFor(const Fault& fault) {
  using Kind = Fault::Kind;
  // The first needs a new card, and the second may only be slow.
  if (fault.kind == Kind::kRemapFailed || fault.kind == Kind::kUnresponsive) return Remedy::kNone;
  const bool lost = fault.kind == Kind::kLost || (fault.kind == Kind::kXid && fault.xid == kFallenOffTheBus);
  return lost || fault.kind == Kind::kNeedsReboot ? Remedy::kReboot : Remedy::kReset;
}

void RepairHistory::Observe(const std::optional<Fault>& fault, const std::string& unfit, bool patience_over) {
  if (entries_.empty() || (fault && fault->kind == Fault::Kind::kUnresponsive)) return;
  Repair& last = entries_.back();
  if (last.outcome == Repair::Outcome::kReturned && fault && now_ - last.time < settings_.probation)
    return Add(fault->Describe(), Remedy::kNone, Repair::Outcome::kFailed, "it has failed again after a repair");
  if (last.outcome != Repair::Outcome::kBegun || (last.remedy == Remedy::kReboot && last.boot_id == boot_id_)) return;
  if (!fault && !unfit.empty() && !patience_over) return;
  last.detail = fault ? fault->Describe() : unfit;
  last.outcome = last.detail.empty() ? Repair::Outcome::kReturned : Repair::Outcome::kFailed;
}

void RepairHistory::Add(std::string fault, Remedy remedy, Repair::Outcome outcome, std::string detail) {
  if (entries_.size() >= kLongestHistory) entries_.erase(entries_.begin());
  entries_.push_back({now_, boot_id_, std::move(fault), remedy, outcome, std::move(detail)});
}

Remedy RepairHistory::Next(Remedy prescribed) const {
  const Remedy reboot = settings_.reboot ? Remedy::kReboot : Remedy::kNone;
  if (prescribed == Remedy::kNone) return prescribed;
  if (!entries_.empty()) {
    const Repair& last = entries_.back();
    if (last.outcome == Repair::Outcome::kBegun) return Remedy::kNone;
    const bool refused = last.outcome == Repair::Outcome::kRefused && last.boot_id == boot_id_;
    if (last.remedy == Remedy::kReset && (stays_out() || refused) && settings_.reboot) return reboot;
    if (stays_out() || (refused && now_ - last.time < kPauseAfterRefusal)) return Remedy::kNone;
  }
  return prescribed == Remedy::kReset && settings_.reset ? prescribed : reboot;
}

}  // namespace berth::agent
