#include <algorithm>
#include <array>
#include <limits>
#include <memory>

#include "agent/nvml/session.h"

namespace berth::agent::nvml {
namespace {

// Lists what `fill` writes, which asks for more room by failing. Nothing on any other failure.
template <typename T, typename Fill>
std::optional<std::vector<T>> ListOf(Fill fill) {
  constexpr size_t kLongestList = 1 << 16;
  for (std::vector<T> list(128); list.size() <= kLongestList; list.resize(list.size() * 4)) {
    auto count = static_cast<abi::U32>(list.size());
    const abi::Status status = fill(list.data(), &count);
    if (status == abi::kInsufficientSize) continue;
    if (status != abi::kSuccess && status != abi::kNotFound) break;
    list.resize(status == abi::kSuccess ? count : 0);
    return list;
  }
  return std::nullopt;
}

void SampleMemory(const abi::Functions& call, abi::Device* device, Sample& sample) {
  abi::Memory memory{};
  if (call.nvmlDeviceGetMemoryInfo_v2(device, &memory)) return;
  sample.memory_used_bytes = memory.used;
  sample.memory_free_bytes = memory.free;
  sample.memory_reserved_bytes = memory.reserved;
}

struct Field {
  abi::U32 id;
  std::optional<double> Sample::* value;
  abi::U32 scope = 0;
};

constexpr auto kFields = std::to_array<Field>({
    {abi::kMemoryTemperatureField, &Sample::memory_celsius},
    {abi::kCorrectedErrorsField, &Sample::corrected_errors},
    {abi::kUncorrectedErrorsField, &Sample::uncorrected_errors},
    {abi::kLifetimeCorrectedErrorsField, &Sample::lifetime_corrected_errors},
    {abi::kLifetimeUncorrectedErrorsField, &Sample::lifetime_uncorrected_errors},
    {abi::kLinkFlitErrorsField, &Sample::link_flit_errors},
    {abi::kLinkDataErrorsField, &Sample::link_data_errors},
    {abi::kLinkReplaysField, &Sample::link_replays},
    {abi::kLinkRecoveriesField, &Sample::link_recoveries},
    {abi::kLinkSentField, &Sample::link_sent_kibibytes, abi::kAllOrNone},
    {abi::kLinkReceivedField, &Sample::link_received_kibibytes, abi::kAllOrNone},
    {abi::kPowerThrottledField, &Sample::power_throttled_nanoseconds},
    {abi::kHeatThrottledField, &Sample::heat_throttled_nanoseconds},
});

// What a MIG instance shares with the rest of its GPU.
void SampleBoard(const abi::Functions& call, abi::Device* gpu, Sample& sample) {
  abi::U32 value = 0;
  if (!call.nvmlDeviceGetTemperature(gpu, 0, &value)) sample.celsius = value;
  if (!call.nvmlDeviceGetPowerUsage(gpu, &value)) sample.milliwatts = value;
  if (!call.nvmlDeviceGetClockInfo(gpu, abi::kSmClock, &value)) sample.sm_megahertz = value;
  if (!call.nvmlDeviceGetClockInfo(gpu, abi::kMemoryClock, &value)) sample.memory_megahertz = value;
  if (!call.nvmlDeviceGetPcieReplayCounter(gpu, &value)) sample.pcie_replays = value;
  if (abi::U64 energy = 0; !call.nvmlDeviceGetTotalEnergyConsumption(gpu, &energy)) sample.millijoules = energy;
  if (abi::U64 bits = 0; !call.nvmlDeviceGetCurrentClocksThrottleReasons(gpu, &bits)) sample.throttle_reasons = bits;
  for (const Field& field : kFields) sample.*field.value = ReadField(call, gpu, field.id, field.scope);
  abi::U32 uncorrectable = 0;
  abi::U32 pending = 0;
  abi::U32 failed = 0;
  if (call.nvmlDeviceGetRemappedRows(gpu, &value, &uncorrectable, &pending, &failed)) return;
  sample.correctable_remapped_rows = value;
  sample.uncorrectable_remapped_rows = uncorrectable;
  sample.remap_failed = failed;
}

void SampleEngines(const abi::Functions& call, abi::Device* gpu, Sample& sample) {
  if (abi::Utilization rates{}; !call.nvmlDeviceGetUtilizationRates(gpu, &rates)) {
    sample.utilization = rates.gpu;
    sample.memory_utilization = rates.memory;
  }
  abi::U32 value = 0;
  abi::U32 period = 0;
  if (!call.nvmlDeviceGetEncoderUtilization(gpu, &value, &period)) sample.encoder_utilization = value;
  if (!call.nvmlDeviceGetDecoderUtilization(gpu, &value, &period)) sample.decoder_utilization = value;
}

Process& ProcessOf(std::vector<Process>& processes, uint32_t pid) {
  const auto found = std::ranges::find(processes, pid, &Process::pid);
  return found != processes.end() ? *found : processes.emplace_back(Process{.pid = pid});
}

std::optional<std::vector<Process>> ListProcesses(const abi::Functions& call, abi::Device* gpu) {
  std::optional<std::vector<Process>> processes;
  for (const auto& list : {call.nvmlDeviceGetComputeRunningProcesses_v3, call.nvmlDeviceGetGraphicsRunningProcesses_v3,
                           call.nvmlDeviceGetMPSComputeRunningProcesses_v3}) {
    const auto found =
        ListOf<abi::ProcessInfo>([&](abi::ProcessInfo* infos, abi::U32* count) { return list(gpu, count, infos); });
    // Without those that compute, the list would mislead.
    if (!found && !processes) break;
    if (!found) continue;
    if (!processes) processes.emplace();
    for (const abi::ProcessInfo& info : *found) {
      Process& process = ProcessOf(*processes, info.pid);
      if (info.usedGpuMemory != std::numeric_limits<abi::U64>::max()) process.memory_bytes = info.usedGpuMemory;
      if (info.gpuInstanceId != std::numeric_limits<abi::U32>::max()) process.gpu_instance = info.gpuInstanceId;
    }
  }
  return processes;
}

// Adds the processes that have worked since `seen` and ended, too.
void MeasureProcesses(const abi::Functions& call, abi::Device* gpu, uint64_t& seen, Sample& sample) {
  const auto found = ListOf<abi::ProcessSample>([&](abi::ProcessSample* samples, abi::U32* count) {
    return call.nvmlDeviceGetProcessUtilization(gpu, samples, count, seen);
  });
  if (!found) return;
  sample.process_utilization = true;
  for (const abi::ProcessSample& each : *found) {
    if (each.pid == 0) continue;
    Process& process = ProcessOf(*sample.processes, each.pid);
    process.utilization = std::max({process.utilization, each.smUtil, each.encUtil, each.decUtil});
    seen = std::max(seen, each.timeStamp);
  }
}

}  // namespace

void Library::State::Profile(abi::Device* gpu, std::optional<uint32_t> gpu_instance, Sample& sample) {
  static constexpr auto kMetrics = std::to_array<std::pair<abi::U32, std::optional<double> Sample::*>>({
      {abi::kEngineActive, &Sample::engine_active},
      {abi::kTensorActive, &Sample::tensor_active},
      {abi::kDramActive, &Sample::dram_active},
      {abi::kPcieSent, &Sample::pcie_sent},
      {abi::kPcieReceived, &Sample::pcie_received},
  });
  abi::GpmSample* now = nullptr;
  if (call.nvmlGpmSampleAlloc(&now)) return;
  if (gpu_instance ? call.nvmlGpmMigSampleGet(gpu, *gpu_instance, now) : call.nvmlGpmSampleGet(gpu, now)) {
    call.nvmlGpmSampleFree(now);
    return;
  }
  std::unique_lock lock(mutex);
  abi::GpmSample* before = std::exchange(profiles[{gpu, gpu_instance}], now);
  lock.unlock();
  if (!before) return;
  abi::GpmMetrics query{.numMetrics = kMetrics.size(), .sample1 = before, .sample2 = now};
  for (size_t i = 0; i < kMetrics.size(); ++i) query.metrics[i].metricId = kMetrics[i].first;
  const bool measured = call.nvmlGpmMetricsGet(&query) == abi::kSuccess;
  for (size_t i = 0; measured && i < kMetrics.size(); ++i) {
    if (!query.metrics[i].nvmlReturn) sample.*kMetrics[i].second = query.metrics[i].value;
  }
  call.nvmlGpmSampleFree(before);
}

Sample Library::SampleGpu(const std::string& uuid) {
  Sample sample;
  const Result<abi::Device*> gpu = state_->Find(uuid);
  if (!gpu) return sample;
  SampleMemory(state_->call, *gpu, sample);
  SampleBoard(state_->call, *gpu, sample);
  SampleEngines(state_->call, *gpu, sample);
  state_->Profile(*gpu, std::nullopt, sample);
  sample.processes = ListProcesses(state_->call, *gpu);
  std::unique_lock lock(state_->mutex);
  uint64_t& seen = state_->processes_seen[*gpu];
  lock.unlock();
  if (sample.processes) MeasureProcesses(state_->call, *gpu, seen, sample);
  return sample;
}

bool Library::HasProcesses(const std::string& uuid) const {
  const Result<abi::Device*> gpu = state_->Find(uuid);
  const auto processes = gpu ? ListProcesses(state_->call, *gpu) : std::nullopt;
  return !processes || !processes->empty();
}

Sample Library::SampleMigInstance(const std::string& uuid, const MigInstance& instance) {
  Sample sample;
  const Result<abi::Device*> gpu = state_->Find(uuid);
  if (!gpu) return sample;
  const std::vector<abi::Device*> devices = MigDevicesOf(state_->call, *gpu, instance.gpu_instance);
  if (!devices.empty()) SampleMemory(state_->call, devices.front(), sample);
  SampleBoard(state_->call, *gpu, sample);
  state_->Profile(*gpu, instance.gpu_instance, sample);
  return sample;
}

}  // namespace berth::agent::nvml
