// How the Inspector gives each GPU the MIG layout that the node's label names. It never takes a GPU from a pod.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "agent/inspect/inspector.h"
#include "agent/runtime/holdings.h"
#include "base/log.h"

namespace berth::agent {

live::Task<> Inspector::ArrangeMig() {
  const std::string name = memory_.layout_name;
  const bool ours =
      settings_.offers && !name.empty() && std::ranges::all_of(state_.gpus, &std::string::empty, &NodeGpu::rival);
  std::vector<std::string> uuids;
  for (NodeGpu& gpu : state_.gpus) {
    if (ours) uuids.push_back(gpu.uuid);
    if (!ours) gpu.has_layout = gpu.awaits_layout = false;
  }
  bool pending = false;
  for (const std::string& uuid : uuids) {
    if (layout_failures_.contains(uuid)) continue;
    const Result<bool> arranged = co_await ArrangeGpu(uuid);
    if (name != memory_.layout_name) co_return;
    pending = pending || (arranged && !*arranged);
    NodeGpu* gpu = FindGpu(uuid);
    if (arranged || gpu == nullptr) continue;
    gpu->has_layout = gpu->awaits_layout = false;
    layout_failures_[uuid] =
        fmt::format("{} cannot take the MIG layout {}: {}", gpu->name(), name, arranged.error().message);
    LogWarning(layout_failures_[uuid]);
  }
  std::string verdict = pending ? "pending" : "success";
  if (!layout_failures_.empty() && !pending) verdict = "failed";
  if (!ours) verdict.clear();
  const std::string failure = !ours || layout_failures_.empty() ? "" : layout_failures_.begin()->second;
  if (verdict != state_.layout_state || failure != state_.layout_failure) Announce();
  state_.layout_state = verdict;
  state_.layout_failure = failure;
}

live::Task<Result<bool>> Inspector::ArrangeGpu(std::string uuid) {
  if (FindGpu(uuid) == nullptr) co_return true;
  NodeGpu gpu = *FindGpu(uuid);
  const machine::PciDevice* card = state_.machine.FindGpu(gpu.pci_address);
  const uint32_t model = card == nullptr ? 0 : (uint32_t{card->device} << 16U) | card->vendor;
  const Result<std::optional<MigLayout>> named = LayoutFor(memory_.layout_name, settings_.layouts, gpu, model);
  if (!named) co_return std::unexpected(named.error());
  if (!*named) {
    FindGpu(uuid)->has_layout = FindGpu(uuid)->awaits_layout = false;
    co_return true;
  }
  const MigLayout layout = **named;
  // It gets its layout once it is repaired, and holds up no verdict meanwhile.
  if (gpu.fault) co_return true;
  if (gpu.mig_enabled) {
    const Result<std::vector<nvml::MigInstance>> instances = co_await ReadInstances(uuid);
    if (!instances) co_return false;
    gpu.instances = *instances;
  }
  Result<bool> has = HasLayout(gpu, gpu.instances, layout);
  if (has && !*has) {
    // After a reboot or a reset, the pods that hold its instances are waiting for them.
    const bool restoring = memory_.layouts[uuid] == layout.Describe() && gpu.instances.empty();
    has = co_await ChangeLayout(gpu, layout, restoring);
  }
  NodeGpu* now = FindGpu(uuid);
  if (!has || !*has || now == nullptr) co_return has;
  memory_.layouts[uuid] = layout.Describe();
  now->awaits_layout = false;
  now->has_layout = layout.has_instances();
  co_return true;
}

live::Task<Result<bool>> Inspector::ChangeLayout(NodeGpu gpu, MigLayout layout, bool restoring) {
  // Only a survey, which runs in this task, removes a GPU.
  FindGpu(gpu.uuid)->awaits_layout = true;
  Settle();
  bool free = restoring;
  if (!free) free = co_await IsFree(gpu);
  if (!free) co_return false;
  // From here on no claim is prepared on it, but one may have been since the kubelet answered.
  FindGpu(gpu.uuid)->invalid = kUntested;
  Settle();
  if (!restoring) free = co_await IsFree(gpu);
  if (!free) co_return false;

  std::function<Result<>()> apply = [library = state_.nvml, gpu, layout] { return ApplyLayout(*library, gpu, layout); };
  const Result<> applied = co_await session_->survey.Run(loop_, Duration::max(), std::move(apply));
  memory_.tested.erase(gpu.uuid);
  memory_.owed_mig_mode.erase(gpu.uuid);
  Result<nvml::Survey> survey = co_await SurveyGpus();
  if (survey) Merge(*survey);
  const Result<std::vector<nvml::MigInstance>> instances = co_await ReadInstances(gpu.uuid);
  NodeGpu* now = FindGpu(gpu.uuid);
  if (now != nullptr && instances) now->instances = *instances;
  Settle();
  if (!applied) co_return std::unexpected(applied.error());
  if (now == nullptr || !survey || !instances) co_return false;
  if (!HasLayout(*now, *instances, layout).value_or(false)) co_return Fail("the change takes a reset or a reboot");
  LogInfo(fmt::format("{} has the MIG layout {}", gpu.name(), memory_.layout_name));
  co_return true;
}

live::Task<Result<std::vector<nvml::MigInstance>>> Inspector::ReadInstances(std::string uuid) {
  std::function<Result<std::vector<nvml::MigInstance>>()> read = [library = state_.nvml, uuid] {
    return library->MigInstances(uuid);
  };
  co_return co_await session_->survey.Run(loop_, Duration::max(), std::move(read));
}

live::Task<bool> Inspector::IsFree(NodeGpu gpu) {
  const Result<Holdings> held = co_await AskHoldings(loop_, host_);
  if (!held || held->Have(gpu)) co_return false;
  // A GPU that needs a reset may not even list its processes.
  std::function<Result<bool>()> idle = [library = state_.nvml, uuid = gpu.uuid]() -> Result<bool> {
    return library->IsLost(uuid) || !library->HasProcesses(uuid);
  };
  const Result<bool> unused = co_await session_->looks[gpu.uuid].Run(loop_, settings_.driver_timeout, std::move(idle));
  co_return unused.value_or(false);
}

}  // namespace berth::agent
