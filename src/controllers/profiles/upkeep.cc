#include "controllers/profiles/upkeep.h"

#include <fmt/format.h>

#include <algorithm>

namespace berth::profiles {
namespace {

using tuning::Turn;

bool HasNewDriver(const Node& node) {
  if (node.turn->cause == Turn::Cause::kHostDriver) return node.upkeep->wanted_driver.empty();
  const std::optional<DriverPod>& pod = node.driver_pod;
  return pod && pod->wanted_revision.empty() && pod->ready && !pod->deleted;
}

}  // namespace

std::optional<Turn> UpkeepTurn(const Node& node, Instant now) {
  if (!node.upkeep) return std::nullopt;
  const tuning::Upkeep& upkeep = *node.upkeep;
  Turn turn{.boot_id = upkeep.boot_id,
            .since = now,
            .was_cordoned = node.turn ? node.turn->was_cordoned : node.cordoned,
            .gpus = node.turn ? node.turn->gpus : upkeep.usable_gpus};
  const auto with = [&](Turn::Cause cause, const std::string& what, const std::string& revision) {
    turn.cause = cause;
    turn.profile = what;
    turn.revision = revision;
    return turn;
  };
  if (upkeep.remedy == tuning::Remedy::kReboot) return with(Turn::Cause::kReboot, "reboot for " + upkeep.reason, "");
  if (const std::optional<DriverPod>& pod = node.driver_pod) {
    if (pod->wanted_revision.empty()) return std::nullopt;
    return with(Turn::Cause::kDriverPod, "driver " + pod->wanted_image, pod->wanted_revision);
  }
  if (upkeep.wanted_driver.empty()) return std::nullopt;
  return with(Turn::Cause::kHostDriver, "driver " + upkeep.wanted_driver, upkeep.wanted_driver);
}

std::optional<Turn::Step> UpkeepStep(const Node& node) {
  const Turn& turn = *node.turn;
  if (!node.upkeep) return turn.step;
  const tuning::Upkeep& upkeep = *node.upkeep;
  if (turn.cause == Turn::Cause::kReboot) {
    // A GPU that is still bad stays out by itself, and need not keep the rest of its node out.
    const bool rebooted = upkeep.boot_id != turn.boot_id && (node.boot_id.empty() || node.boot_id == upkeep.boot_id);
    return rebooted && node.ready ? std::nullopt : std::optional(turn.step);
  }
  if (turn.step == Turn::Step::kReleasing) return upkeep.released ? Turn::Step::kReplacing : turn.step;
  if (turn.step == Turn::Step::kReplacing) {
    const bool replaced =
        turn.cause == Turn::Cause::kHostDriver ? upkeep.installed_driver == turn.revision : HasNewDriver(node);
    return replaced ? Turn::Step::kTesting : turn.step;
  }
  const bool works = HasNewDriver(node) && node.ready && upkeep.usable_gpus >= std::max<int64_t>(turn.gpus, 1);
  return works ? std::nullopt : std::optional(turn.step);
}

std::string AwaitedOf(const Node& node) {
  const Turn& turn = *node.turn;
  if (turn.cause == Turn::Cause::kReboot) return "it has not come back from a reboot";
  if (turn.step == Turn::Step::kReleasing || !node.upkeep) return "berth-agent has not let go of the driver";
  if (turn.step == Turn::Step::kReplacing || !HasNewDriver(node)) return "the new driver is not running";
  if (!node.ready) return "it is not Ready";
  return fmt::format("{} of {} GPUs have passed their test", node.upkeep->usable_gpus, std::max<int64_t>(turn.gpus, 1));
}

}  // namespace berth::profiles
