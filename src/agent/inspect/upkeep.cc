// The Inspector's side of repairs and of a driver's upgrade. It asks for a turn, and acts once the roll-out gives one.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "agent/inspect/inspector.h"
#include "agent/node/commands.h"
#include "agent/runtime/program.h"
#include "base/log.h"
#include "k8s/runtime/waiting.h"

namespace berth::agent {
namespace {

using tuning::Remedy;
using tuning::Turn;

constexpr std::string_view kDriverVersionLabel = "berth.dev/driver-version";
constexpr Duration kLongestReset = std::chrono::minutes(3);
constexpr Duration kLongestInstallation = std::chrono::minutes(30);
// After a reset or a boot, the NVLink fabric takes a while to have the GPU again.
constexpr Duration kPatienceWithTest = std::chrono::minutes(10);
constexpr Duration kClosingPoll = std::chrono::milliseconds(50);

// "590" stands for every release of that branch.
bool IsRelease(std::string_view version, const std::string& wanted) {
  return version == wanted || version.starts_with(wanted + ".");
}

}  // namespace

RepairHistory Inspector::HistoryOf(const std::string& uuid) {
  return {memory_.repairs[uuid], settings_.repair, boot_id_, loop_.Now()};
}

std::optional<Fault> Inspector::JudgeGpu(const NodeGpu& gpu) {
  std::optional<Fault> fault = session_->health->FaultOf(gpu);
  if (!settings_.health || !memory_.repairs.contains(gpu.uuid)) return fault;
  RepairHistory history = HistoryOf(gpu.uuid);
  const bool passed = state_.validated() && gpu.invalid.empty();
  history.Observe(fault, passed || !gpu.invalid.empty() ? gpu.invalid : kUntested,
                  state_.validated() && loop_.Elapsed() - session_->began >= kPatienceWithTest);
  if (fault || !history.stays_out()) return fault;
  return Fault{.kind = Fault::Kind::kRepeated, .since = memory_.repairs[gpu.uuid].back().time};
}

Remedy Inspector::NextRemedy(const NodeGpu& gpu) {
  // A cordon says that a person is seeing to it.
  if (!gpu.fault || gpu.cordoned || !gpu.rival.empty() || !settings_.offers || !session_->health) return Remedy::kNone;
  return HistoryOf(gpu.uuid).Next(session_->health->RemedyOf(gpu));
}

std::optional<tuning::Upkeep> Inspector::UpkeepNow() {
  if (state_.gpus.empty() && state_.machine.gpus.empty()) return std::nullopt;
  tuning::Upkeep upkeep{.boot_id = boot_id_,
                        .released = state_.released && driver_token_.use_count() == 1,
                        .installed_driver = installed_driver_,
                        .failure = turn_failure_};
  for (const NodeGpu& gpu : state_.gpus) {
    if (state_.validated() && gpu.invalid.empty() && !gpu.fault) ++upkeep.usable_gpus;
    const Remedy remedy = NextRemedy(gpu);
    if (remedy <= upkeep.remedy || (remedy == Remedy::kReset && !session_->resettable.contains(gpu.uuid))) continue;
    upkeep.remedy = remedy;
    upkeep.reason = fmt::format("{} ({})", gpu.name(), gpu.fault->Describe());
    upkeep.request =
        fmt::format("{}@{}", gpu.name(), FormatTime(gpu.repairs.empty() ? gpu.fault->since : gpu.repairs.back().time));
  }
  const std::string* wanted = state_.node ? Find(state_.node->labels, kDriverVersionLabel) : nullptr;
  if (wanted == nullptr || wanted->empty() || settings_.install_driver.empty()) return upkeep;
  const bool valid = wanted->find_first_not_of("0123456789.") == std::string::npos;
  WarnOnce(fmt::format("the label {}", kDriverVersionLabel),
           valid ? Result<>() : Fail(*wanted + " is not a version such as 590 or 590.44.01"));
  // A driver that has not been found may only be late.
  if (valid && !state_.versions.driver.empty() && !IsRelease(state_.versions.driver, *wanted))
    upkeep.wanted_driver = *wanted;
  return upkeep;
}

void Inspector::TakeTurn() {
  if (!acting_.empty()) return;
  if (turn_ != answered_) {
    answered_.reset();
    installed_driver_.clear();
    turn_failure_.clear();
  }
  if (!turn_ || answered_ || !state_.upkeep) return;
  const Remedy asked = state_.upkeep->remedy;
  if (turn_->cause == Turn::Cause::kReset && asked == Remedy::kReset && turn_->revision == state_.upkeep->request) {
    answered_ = turn_;
    acting_.Start(ResetGpus());
  } else if (turn_->Is(Turn::Cause::kReboot, Turn::Step::kRestarting) && turn_->boot_id == boot_id_ &&
             asked == Remedy::kReboot) {
    answered_ = turn_;
    acting_.Start(Reboot());
  } else if (turn_->Is(Turn::Cause::kHostDriver, Turn::Step::kReplacing) && state_.upkeep->released) {
    answered_ = turn_;
    acting_.Start(InstallDriver(turn_->revision));
  }
}

live::Task<> Inspector::FindResettable() {
  std::vector<NodeGpu> due;
  for (const NodeGpu& gpu : state_.gpus) {
    if (NextRemedy(gpu) == Remedy::kReset) due.push_back(gpu);
  }
  std::set<std::string> free;
  for (const NodeGpu& gpu : due) {
    const bool is_free = co_await IsFree(gpu);
    if (is_free) free.insert(gpu.uuid);
  }
  session_->resettable = std::move(free);
}

// The driver resets no GPU that a program has open, and NVML opens all. The other GPUs stay on offer meanwhile.
live::Task<> Inspector::ResetGpus() {
  std::vector<NodeGpu> due;
  for (NodeGpu& gpu : state_.gpus) {
    if (NextRemedy(gpu) == Remedy::kReset && session_->resettable.contains(gpu.uuid)) due.push_back(gpu);
    // Until the driver has been asked about it again.
    if (gpu.fault) gpu.invalid = kUntested;
  }
  resetting_ = true;
  CloseDriver();
  const Duration deadline = loop_.Elapsed() + settings_.driver_timeout;
  while (driver_token_.use_count() > 1 && loop_.Elapsed() < deadline) co_await live::Sleep(&loop_, kClosingPoll);
  for (const NodeGpu& gpu : due) {
    LogInfo("resetting " + gpu.name());
    std::function<Result<>()> reset = [host = host_, driver = state_.driver, uuid = gpu.uuid] {
      return RunSmi(host, driver, {"--gpu-reset", "-i", uuid}, kLongestReset);
    };
    const Result<> done = co_await commands_.Run(loop_, 2 * kLongestReset, std::move(reset));
    HistoryOf(gpu.uuid).Add(gpu.fault->Describe(), Remedy::kReset,
                            done ? Repair::Outcome::kBegun : Repair::Outcome::kRefused,
                            done ? "" : done.error().message);
    if (!done) continue;
    memory_.faults.erase(gpu.uuid);
    memory_.tested.erase(gpu.uuid);
    if (memory_.in_mig_mode.erase(gpu.uuid) > 0) memory_.owed_mig_mode.insert(gpu.uuid);
    Settle();
  }
  resetting_ = false;
  next_survey_ = {};
}

live::Task<> Inspector::Reboot() {
  std::vector<std::string> due;
  for (const NodeGpu& gpu : state_.gpus) {
    if (NextRemedy(gpu) == Remedy::kNone) continue;
    due.push_back(gpu.uuid);
    HistoryOf(gpu.uuid).Add(gpu.fault->Describe(), Remedy::kReboot, Repair::Outcome::kBegun);
  }
  // The history is on disk first, so that a GPU that stays bad cannot reboot its node for ever.
  Result<> done = RememberNode(host_, memory_);
  LogInfo("rebooting, for " + state_.upkeep->reason);
  std::function<Result<>()> reboot = [host = host_] { return RebootHost(host); };
  if (done) done = co_await commands_.Run(loop_, Duration::max(), std::move(reboot));
  if (done) co_return;
  turn_failure_ = done.error().message;
  for (const std::string& uuid : due) {
    memory_.repairs[uuid].back().outcome = Repair::Outcome::kRefused;
    memory_.repairs[uuid].back().detail = turn_failure_;
  }
}

live::Task<> Inspector::InstallDriver(std::string version) {
  // The command is the node owner's, and a turn can add only a version to it.
  std::function<Result<>()> install = [host = host_, words = settings_.install_driver, version]() mutable -> Result<> {
    if (words.empty() || version.find_first_not_of("0123456789.") != std::string::npos)
      return Fail("the agent has no installDriver command for that version");
    if (Result<> joined = JoinHostNamespaces(host); !joined) return joined;
    words.push_back(version);
    const Result<std::string> run = RunOnHost(host, words, kLongestInstallation);
    return run ? Result<>() : std::unexpected(run.error());
  };
  LogInfo("installing driver " + version);
  const Result<> done = co_await commands_.Run(loop_, Duration::max(), std::move(install));
  if (done) installed_driver_ = version;
  if (!done) turn_failure_ = done.error().message;
}

}  // namespace berth::agent
