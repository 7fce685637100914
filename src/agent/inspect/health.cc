#include "agent/inspect/health.h"

#include <algorithm>
#include <array>
#include <utility>

namespace berth::agent {
namespace {

constexpr Duration kCheckupPause = std::chrono::seconds(1);

// By the immediate action in NVIDIA's Xid catalogue, as ranges. Any other Xid is fatal.
constexpr auto kHarmlessXids = std::to_array<std::pair<uint64_t, uint64_t>>({
    // clang-format off
    // Restart the application.
    {8, 8}, {11, 11}, {13, 13}, {25, 25}, {31, 32}, {39, 41}, {60, 60}, {68, 72}, {75, 77}, {80, 80}, {82, 86},
    {88, 89}, {94, 94}, {96, 105}, {126, 135}, {139, 139},
    // Ignore it.
    {14, 14}, {37, 38}, {43, 44}, {63, 63}, {66, 67}, {92, 93}, {106, 108}, {121, 121}, {137, 137}, {141, 141},
    {152, 153}, {157, 157}, {160, 161},
    // Follow another Xid, or the GPU's recovery action, which is asked for anyway.
    {45, 45}, {144, 150}, {154, 154},
    // Notes on power smoothing, with no action.
    {162, 165},
    // clang-format on
});

struct Checkup {
  nvml::Condition condition = nvml::Condition::kSound;
  Result<std::vector<nvml::MigInstance>> instances;
};

}  // namespace

void HealthWatch::Tick() {
  if (settings_.health && !xids_.busy()) asking_.Start(TakeXids());
  for (const NodeGpu& gpu : state_.gpus) {
    Watched& watched = watched_[gpu.uuid];
    if (watched.lane.IsOverdue(loop_, settings_.driver_timeout)) Note(watched, Fault::Kind::kUnresponsive);
    if (!watched.lane.busy() && loop_.Elapsed() >= watched.due) asking_.Start(AskAside(gpu.uuid));
  }
}

live::Task<> HealthWatch::AskNewGpus() {
  std::vector<live::Attempt> questions;
  for (const NodeGpu& gpu : state_.gpus) {
    if (!watched_[gpu.uuid].answered) questions.push_back(Ask(gpu.uuid));
  }
  co_await live::All(&loop_, std::move(questions));
}

std::optional<Fault> HealthWatch::FaultOf(const NodeGpu& gpu) const {
  const Watched* watched = Find(watched_, gpu.uuid);
  if (!settings_.health) return std::nullopt;
  if (const Fault* fault = Find(memory_.faults, gpu.uuid); fault && IsFatal(fault->xid)) return *fault;
  return watched ? watched->fault : std::nullopt;
}

tuning::Remedy HealthWatch::RemedyOf(const NodeGpu& gpu) const {
  const Watched* watched = Find(watched_, gpu.uuid);
  if (watched == nullptr || !watched->answered) return tuning::Remedy::kNone;
  if (!watched->fault) return RemedyFor(*gpu.fault);
  if (watched->fault->kind == Fault::Kind::kRemapFailed) return tuning::Remedy::kNone;
  return std::max(RemedyFor(*gpu.fault), RemedyFor(*watched->fault));
}

bool HealthWatch::IsFatal(uint64_t xid) const {
  if (settings_.application_xids) return !settings_.application_xids->contains(xid);
  return std::ranges::none_of(kHarmlessXids,
                              [&](const auto& range) { return range.first <= xid && xid <= range.second; });
}

void HealthWatch::Note(Watched& watched, std::optional<Fault::Kind> kind) const {
  if (!kind) return watched.fault.reset();
  if (!watched.fault || watched.fault->kind != *kind) watched.fault = Fault{.kind = *kind, .since = loop_.Now()};
}

live::Task<> HealthWatch::TakeXids() {
  std::function<Result<std::vector<nvml::Xid>>()> take = [library = state_.nvml] { return library->TakeXids(); };
  // With no limit, since the driver tells of each only once.
  const Result<std::vector<nvml::Xid>> xids = co_await xids_.Run(loop_, Duration::max(), std::move(take));
  if (!xids) co_return;
  for (const nvml::Xid& xid : *xids) {
    for (NodeGpu& gpu : state_.gpus) {
      if (!xid.uuid.empty() && xid.uuid != gpu.uuid) continue;
      // What is fatal takes a reset, and that takes the whole GPU.
      if (gpu.mig_enabled && xid.gpu_instance && !IsFatal(xid.code)) {
        gpu.instance_xids[*xid.gpu_instance] = xid.code;
        continue;
      }
      gpu.last_xid = xid.code;
      gpu.instance_xids.clear();
      const Fault* known = Find(memory_.faults, gpu.uuid);
      if (IsFatal(xid.code) && (!known || !IsFatal(known->xid)))
        memory_.faults[gpu.uuid] = {.xid = xid.code, .since = loop_.Now()};
    }
  }
}

live::Attempt HealthWatch::Ask(std::string uuid) {
  Watched& watched = watched_[uuid];
  watched.due = loop_.Elapsed() + kCheckupPause;
  const bool mig = state_.FindGpu(uuid)->mig_enabled;
  std::function<Result<Checkup>()> examine = [library = state_.nvml, uuid, mig] {
    Checkup checkup{.condition = library->ConditionOf(uuid)};
    if (mig) checkup.instances = library->MigInstances(uuid);
    return checkup;
  };
  const Result<Checkup> checkup = co_await watched.lane.Run(loop_, settings_.driver_timeout, std::move(examine));
  if (watched.lane.IsOverdue(loop_, settings_.driver_timeout)) Note(watched, Fault::Kind::kUnresponsive);
  if (!checkup) co_return std::unexpected(checkup.error());
  watched.answered = true;
  Note(watched, FaultKindOf(checkup->condition));
  const auto gpu = std::ranges::find(state_.gpus, uuid, &NodeGpu::uuid);
  if (gpu != state_.gpus.end() && checkup->instances) gpu->instances = *checkup->instances;
  co_return Result<>();
}

live::Task<> HealthWatch::AskAside(std::string uuid) { (void)co_await Ask(std::move(uuid)); }

}  // namespace berth::agent
