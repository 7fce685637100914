#include "agent/usage/metrics.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <optional>

#include "k8s/runtime/metrics.h"

namespace berth::agent {
namespace {

using nvml::Sample;

constexpr double kMebibyte = 1 << 20;

struct DcgmField {
  live::Metric metric;
  std::optional<double> Sample::* value;
  double divisor = 1;
  bool counter = false;
};

constexpr auto kDcgmFields = std::to_array<DcgmField>({
    {{"DCGM_FI_DEV_GPU_UTIL", "Time with a kernel running, in percent."}, &Sample::utilization},
    {{"DCGM_FI_DEV_MEM_COPY_UTIL", "Time with memory being read or written, in percent."}, &Sample::memory_utilization},
    {{"DCGM_FI_DEV_ENC_UTIL", "Use of the encoders, in percent."}, &Sample::encoder_utilization},
    {{"DCGM_FI_DEV_DEC_UTIL", "Use of the decoders, in percent."}, &Sample::decoder_utilization},
    {{"DCGM_FI_DEV_FB_USED", "Memory in use, in MiB."}, &Sample::memory_used_bytes, kMebibyte},
    {{"DCGM_FI_DEV_FB_FREE", "Free memory, in MiB."}, &Sample::memory_free_bytes, kMebibyte},
    {{"DCGM_FI_DEV_FB_RESERVED", "Memory that the driver keeps, in MiB."}, &Sample::memory_reserved_bytes, kMebibyte},
    {{"DCGM_FI_DEV_GPU_TEMP", "The GPU's temperature, in degrees Celsius."}, &Sample::celsius},
    {{"DCGM_FI_DEV_MEMORY_TEMP", "The memory's temperature, in degrees Celsius."}, &Sample::memory_celsius},
    {{"DCGM_FI_DEV_POWER_USAGE", "Power drawn, in watts."}, &Sample::milliwatts, 1000},
    {{"DCGM_FI_DEV_SM_CLOCK", "The multiprocessors' clock, in MHz."}, &Sample::sm_megahertz},
    {{"DCGM_FI_DEV_MEM_CLOCK", "The memory's clock, in MHz."}, &Sample::memory_megahertz},
    {{"DCGM_FI_DEV_ROW_REMAP_FAILURE", "1 if a memory row could not be remapped."}, &Sample::remap_failed},
    {{"DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", "Energy since the driver was loaded, in mJ."},
     &Sample::millijoules,
     1,
     true},
    {{"DCGM_FI_DEV_PCIE_REPLAY_COUNTER", "PCIe packets sent again."}, &Sample::pcie_replays, 1, true},
    {{"DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS", "Rows remapped after corrected errors."},
     &Sample::correctable_remapped_rows,
     1,
     true},
    {{"DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS", "Rows remapped after uncorrected errors."},
     &Sample::uncorrectable_remapped_rows,
     1,
     true},
    {{"DCGM_FI_DEV_ECC_SBE_VOL_TOTAL", "Corrected ECC errors since the driver was loaded."},
     &Sample::corrected_errors,
     1,
     true},
    {{"DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", "Uncorrected ECC errors since the driver was loaded."},
     &Sample::uncorrected_errors,
     1,
     true},
    {{"DCGM_FI_DEV_ECC_SBE_AGG_TOTAL", "Corrected ECC errors in the GPU's life."},
     &Sample::lifetime_corrected_errors,
     1,
     true},
    {{"DCGM_FI_DEV_ECC_DBE_AGG_TOTAL", "Uncorrected ECC errors in the GPU's life."},
     &Sample::lifetime_uncorrected_errors,
     1,
     true},
    {{"DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL", "CRC errors in NVLink flow control."},
     &Sample::link_flit_errors,
     1,
     true},
    {{"DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL", "CRC errors in NVLink data."},
     &Sample::link_data_errors,
     1,
     true},
    {{"DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL", "NVLink packets sent again."}, &Sample::link_replays, 1, true},
    {{"DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL", "Recoveries of an NVLink."}, &Sample::link_recoveries, 1, true},
    {{"DCGM_FI_DEV_POWER_VIOLATION", "Time throttled for power, in ns."},
     &Sample::power_throttled_nanoseconds,
     1,
     true},
    {{"DCGM_FI_DEV_THERMAL_VIOLATION", "Time throttled for heat, in ns."},
     &Sample::heat_throttled_nanoseconds,
     1,
     true},
    {{"DCGM_FI_DEV_CLOCK_THROTTLE_REASONS", "Why the clocks are held down, as NVML's bits."},
     &Sample::throttle_reasons},
    {{"berth_gpu_nvlink_sent_bytes_total", "Data sent over NVLink."}, &Sample::link_sent_kibibytes, 1.0 / 1024, true},
    {{"berth_gpu_nvlink_received_bytes_total", "Data received over NVLink."},
     &Sample::link_received_kibibytes,
     1.0 / 1024,
     true},
    {{"DCGM_FI_PROF_GR_ENGINE_ACTIVE", "Time with the compute engine busy, from 0 to 1."}, &Sample::engine_active, 100},
    {{"DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", "Time with the tensor cores busy, from 0 to 1."}, &Sample::tensor_active, 100},
    {{"DCGM_FI_PROF_DRAM_ACTIVE", "Use of the memory's bandwidth, from 0 to 1."}, &Sample::dram_active, 100},
    {{"DCGM_FI_PROF_PCIE_TX_BYTES", "Bytes sent over PCIe each second."}, &Sample::pcie_sent, 1 / kMebibyte},
    {{"DCGM_FI_PROF_PCIE_RX_BYTES", "Bytes received over PCIe each second."}, &Sample::pcie_received, 1 / kMebibyte},
});

constexpr live::Metric kLastXid = {"DCGM_FI_DEV_XID_ERRORS", "The last Xid, or 0."};
constexpr live::Metric kGpuHealthy = {"berth_gpu_healthy", "0 if the GPU has failed or is cordoned, else 1."};
constexpr live::Metric kPodUtilization = {"berth_pod_gpu_utilization_ratio",
                                          "The pod's own use of a device, from 0 to 1."};
constexpr live::Metric kPodMemory = {"berth_pod_gpu_memory_used_bytes", "The pod's own memory on a device."};
constexpr live::Metric kPodGranted = {"berth_pod_gpu_memory_granted_bytes",
                                      "The memory that the pod was given on a device."};

live::MetricLabels GpuLabelsOf(const NodeGpu& gpu, const std::string& node, const nvml::Versions& versions) {
  // As NVML spells it.
  std::string bus_id = "0000" + gpu.pci_address;
  std::ranges::transform(bus_id, bus_id.begin(), [](unsigned char each) { return std::toupper(each); });
  return {{"gpu", std::to_string(gpu.index)},
          {"UUID", gpu.uuid},
          {"pci_bus_id", bus_id},
          {"device", fmt::format("nvidia{}", gpu.minor)},
          {"modelName", gpu.product},
          {"DCGM_FI_DRIVER_VERSION", versions.driver},
          // The exporter has had both spellings.
          {"Hostname", node},
          {"hostname", node}};
}

void AddHolderLabels(const DeviceReading& device, const Holding& holding, const std::string& node,
                     live::MetricLabels& labels) {
  labels["container"] = holding.container;
  if (holding.claim.empty()) return;
  labels.insert({{"dra_claim_name", holding.claim},
                 {"dra_claim_namespace", holding.pod.ns},
                 {"dra_driver_name", std::string(kGpuDriver)},
                 {"dra_pool_name", node},
                 {"dra_device_name", holding.device}});
  if (!device.instance) return;
  labels["dra_mig_profile"] = device.profile;
  labels["dra_mig_device_uuid"] = device.instance->uuid;
}

void SetDcgmFields(const DeviceReading& device, const live::MetricLabels& labels, live::Gauges& gauges) {
  const auto& own_xids = device.gpu->instance_xids;
  const auto own = device.instance ? own_xids.find(device.instance->gpu_instance) : own_xids.end();
  gauges.Set(kLastXid, labels, static_cast<double>(own == own_xids.end() ? device.gpu->last_xid : own->second));
  for (const DcgmField& field : kDcgmFields) {
    const std::optional<double>& value = device.sample.*field.value;
    if (!value) continue;
    const double shown = field.divisor == kMebibyte ? std::floor(*value / kMebibyte) : *value / field.divisor;
    field.counter ? gauges.SetTotal(field.metric, labels, shown) : gauges.Set(field.metric, labels, shown);
  }
}

void SetPodShare(const DeviceReading& device, const Holding& holding, const live::MetricLabels& labels,
                 live::Gauges& gauges) {
  const PodShare share = ShareOf(device, holding.pod.uid);
  if (share.utilization) gauges.Set(kPodUtilization, labels, *share.utilization / 100);
  if (share.memory_bytes) gauges.Set(kPodMemory, labels, static_cast<double>(*share.memory_bytes));
  gauges.Set(kPodGranted, labels, static_cast<double>(holding.memory_slice.value_or(device.memory_bytes)));
}

}  // namespace

std::string MetricsText(const std::vector<DeviceReading>& devices, const std::string& node,
                        const nvml::Versions& versions) {
  live::Gauges gauges;
  for (const DeviceReading& device : devices) {
    live::MetricLabels labels = GpuLabelsOf(*device.gpu, node, versions);
    gauges.Set(kGpuHealthy, labels, device.gpu->healthy());
    if (device.instance) {
      labels["GPU_I_PROFILE"] = device.profile;
      labels["GPU_I_ID"] = std::to_string(device.instance->gpu_instance);
    }
    if (device.holdings.empty()) SetDcgmFields(device, labels, gauges);
    for (const Holding& holding : device.holdings) {
      live::MetricLabels held = labels;
      held["namespace"] = holding.pod.ns;
      held["pod"] = holding.pod.name;
      SetPodShare(device, holding, held, gauges);
      AddHolderLabels(device, holding, node, held);
      SetDcgmFields(device, held, gauges);
    }
  }
  return gauges.Text();
}

}  // namespace berth::agent
