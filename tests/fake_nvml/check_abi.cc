// Compares agent/nvml/abi.h with NVIDIA's header while compiling.
#include <nvml.h>

#include <cstddef>
#include <type_traits>

#include "agent/nvml/abi.h"

namespace berth::agent::nvml::abi {
namespace {

// NVIDIA's type for each of ours. The rest are numbers, of which only the size matters.
template <typename Ours>
struct Twin {
  using Type = void;
};

template <typename Ours, typename Theirs>
constexpr bool Alike() {
  using Paired = typename Twin<std::remove_const_t<Ours>>::Type;
  if constexpr (!std::is_void_v<Paired>) {
    return std::is_same_v<Paired, std::remove_const_t<Theirs>>;
  } else if constexpr (std::is_pointer_v<Ours>) {
    return std::is_pointer_v<Theirs> && Alike<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  } else {
    return std::is_integral_v<Ours> && (std::is_integral_v<Theirs> || std::is_enum_v<Theirs>) &&
           sizeof(Ours) == sizeof(Theirs);
  }
}

template <typename... Ours>
struct Signature {
  template <typename Result, typename... Theirs>
  static constexpr bool Matches(Result (*)(Theirs...)) {
    return Alike<Status, Result>() && (Alike<Ours, Theirs>() && ...);
  }
};

#define PAIR(ours, theirs) \
  template <>              \
  struct Twin<ours> {      \
    using Type = theirs;   \
  };                       \
  static_assert(sizeof(ours) == sizeof(theirs) && alignof(ours) == alignof(theirs))
#define SAME_PLACE(ours, our_field, their_field) \
  static_assert(offsetof(ours, our_field) == offsetof(Twin<ours>::Type, their_field))
#define FIELD(ours, field)        \
  SAME_PLACE(ours, field, field); \
  static_assert(sizeof(ours::field) == sizeof(Twin<ours>::Type::field))

PAIR(Device*, nvmlDevice_t);
PAIR(GpuInstance*, nvmlGpuInstance_t);
PAIR(ComputeInstance*, nvmlComputeInstance_t);
PAIR(EventSet*, nvmlEventSet_t);
PAIR(GpmSample*, nvmlGpmSample_t);

PAIR(PciInfo, nvmlPciInfo_t);
FIELD(PciInfo, domain);
FIELD(PciInfo, bus);
FIELD(PciInfo, device);
FIELD(PciInfo, busId);
PAIR(Memory, nvmlMemory_v2_t);
FIELD(Memory, version);
FIELD(Memory, total);
FIELD(Memory, reserved);
FIELD(Memory, free);
FIELD(Memory, used);
PAIR(Utilization, nvmlUtilization_t);
FIELD(Utilization, gpu);
FIELD(Utilization, memory);
PAIR(AddressingMode, nvmlDeviceAddressingMode_t);
FIELD(AddressingMode, version);
FIELD(AddressingMode, value);
PAIR(FabricInfo, nvmlGpuFabricInfo_t);
FIELD(FabricInfo, clusterUuid);
FIELD(FabricInfo, status);
FIELD(FabricInfo, cliqueId);
FIELD(FabricInfo, state);
PAIR(Placement, nvmlGpuInstancePlacement_t);
FIELD(Placement, start);
FIELD(Placement, size);
PAIR(GpuInstanceProfile, nvmlGpuInstanceProfileInfo_v2_t);
FIELD(GpuInstanceProfile, version);
FIELD(GpuInstanceProfile, id);
FIELD(GpuInstanceProfile, sliceCount);
FIELD(GpuInstanceProfile, instanceCount);
FIELD(GpuInstanceProfile, multiprocessorCount);
FIELD(GpuInstanceProfile, copyEngineCount);
FIELD(GpuInstanceProfile, decoderCount);
FIELD(GpuInstanceProfile, encoderCount);
FIELD(GpuInstanceProfile, jpegCount);
FIELD(GpuInstanceProfile, ofaCount);
FIELD(GpuInstanceProfile, memorySizeMB);
FIELD(GpuInstanceProfile, name);
PAIR(GpuInstanceInfo, nvmlGpuInstanceInfo_t);
FIELD(GpuInstanceInfo, id);
FIELD(GpuInstanceInfo, profileId);
FIELD(GpuInstanceInfo, placement);
PAIR(ComputeInstanceProfile, nvmlComputeInstanceProfileInfo_t);
FIELD(ComputeInstanceProfile, id);
FIELD(ComputeInstanceProfile, multiprocessorCount);
PAIR(EventData, nvmlEventData_t);
FIELD(EventData, device);
FIELD(EventData, eventType);
FIELD(EventData, eventData);
FIELD(EventData, gpuInstanceId);
PAIR(ProcessInfo, nvmlProcessInfo_t);
FIELD(ProcessInfo, pid);
FIELD(ProcessInfo, usedGpuMemory);
FIELD(ProcessInfo, gpuInstanceId);
PAIR(ProcessSample, nvmlProcessUtilizationSample_t);
FIELD(ProcessSample, pid);
FIELD(ProcessSample, timeStamp);
FIELD(ProcessSample, smUtil);
FIELD(ProcessSample, encUtil);
FIELD(ProcessSample, decUtil);
PAIR(FieldValue, nvmlFieldValue_t);
FIELD(FieldValue, fieldId);
FIELD(FieldValue, nvmlReturn);
FIELD(FieldValue, scopeId);
FIELD(FieldValue, valueType);
FIELD(FieldValue, value);
PAIR(GpmMetric, nvmlGpmMetric_t);
FIELD(GpmMetric, metricId);
FIELD(GpmMetric, nvmlReturn);
FIELD(GpmMetric, value);
PAIR(GpmMetrics, nvmlGpmMetricsGet_t);
FIELD(GpmMetrics, version);
FIELD(GpmMetrics, numMetrics);
FIELD(GpmMetrics, sample1);
FIELD(GpmMetrics, sample2);
FIELD(GpmMetrics, metrics);

#define CHECK_FUNCTION(name, ...) static_assert(Signature<__VA_ARGS__>::Matches(&::name), #name);
BERTH_NVML_FUNCTIONS(CHECK_FUNCTION)

static_assert(kSuccess == NVML_SUCCESS);
static_assert(kInvalidArgument == NVML_ERROR_INVALID_ARGUMENT);
static_assert(kNotSupported == NVML_ERROR_NOT_SUPPORTED);
static_assert(kNoPermission == NVML_ERROR_NO_PERMISSION);
static_assert(kNotFound == NVML_ERROR_NOT_FOUND);
static_assert(kInsufficientSize == NVML_ERROR_INSUFFICIENT_SIZE);
static_assert(kDriverNotLoaded == NVML_ERROR_DRIVER_NOT_LOADED);
static_assert(kTimeout == NVML_ERROR_TIMEOUT);
static_assert(kFunctionNotFound == NVML_ERROR_FUNCTION_NOT_FOUND);
static_assert(kGpuIsLost == NVML_ERROR_GPU_IS_LOST);
static_assert(kResetRequired == NVML_ERROR_RESET_REQUIRED);
static_assert(kVersionMismatch == NVML_ERROR_LIB_RM_VERSION_MISMATCH);
static_assert(kInUse == NVML_ERROR_IN_USE);
static_assert(kInsufficientResources == NVML_ERROR_INSUFFICIENT_RESOURCES);
static_assert(kGpuNotFound == NVML_ERROR_GPU_NOT_FOUND);
// A driver refuses the profiles that it does not know.
static_assert(kGpuInstanceProfiles >= NVML_GPU_INSTANCE_PROFILE_COUNT);
static_assert(kComputeInstanceProfiles >= NVML_COMPUTE_INSTANCE_PROFILE_COUNT);
static_assert(kRemoteGpu == NVML_NVLINK_DEVICE_TYPE_GPU);
static_assert(kRemoteSwitch == NVML_NVLINK_DEVICE_TYPE_SWITCH);
static_assert(kSmClock == NVML_CLOCK_SM);
static_assert(kMemoryClock == NVML_CLOCK_MEM);
static_assert(kMemoryTemperatureField == NVML_FI_DEV_MEMORY_TEMP);
static_assert(kRecoveryActionField == NVML_FI_DEV_GET_GPU_RECOVERY_ACTION);
static_assert(kCorrectedErrorsField == NVML_FI_DEV_ECC_SBE_VOL_TOTAL);
static_assert(kUncorrectedErrorsField == NVML_FI_DEV_ECC_DBE_VOL_TOTAL);
static_assert(kLifetimeCorrectedErrorsField == NVML_FI_DEV_ECC_SBE_AGG_TOTAL);
static_assert(kLifetimeUncorrectedErrorsField == NVML_FI_DEV_ECC_DBE_AGG_TOTAL);
static_assert(kLinkFlitErrorsField == NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL);
static_assert(kLinkDataErrorsField == NVML_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL);
static_assert(kLinkReplaysField == NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL);
static_assert(kLinkRecoveriesField == NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL);
static_assert(kPowerThrottledField == NVML_FI_DEV_PERF_POLICY_POWER);
static_assert(kHeatThrottledField == NVML_FI_DEV_PERF_POLICY_THERMAL);
static_assert(kLinkSentField == NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX);
static_assert(kLinkReceivedField == NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX);
static_assert(kUnsignedIntValue == NVML_VALUE_TYPE_UNSIGNED_INT && kSignedIntValue == NVML_VALUE_TYPE_SIGNED_INT);
static_assert(kResetAction == NVML_GPU_RECOVERY_ACTION_GPU_RESET);
static_assert(kRebootAction == NVML_GPU_RECOVERY_ACTION_NODE_REBOOT);
static_assert(kFabricComplete == NVML_GPU_FABRIC_STATE_COMPLETED);
static_assert(kEngineActive == NVML_GPM_METRIC_GRAPHICS_UTIL);
static_assert(kTensorActive == NVML_GPM_METRIC_ANY_TENSOR_UTIL);
static_assert(kDramActive == NVML_GPM_METRIC_DRAM_BW_UTIL);
static_assert(kPcieSent == NVML_GPM_METRIC_PCIE_TX_PER_SEC);
static_assert(kPcieReceived == NVML_GPM_METRIC_PCIE_RX_PER_SEC);
static_assert(GpmMetrics{}.version == NVML_GPM_METRICS_GET_VERSION);
static_assert(kXidEvent == nvmlEventTypeXidCriticalError);
static_assert(Memory{}.version == nvmlMemory_v2);
static_assert(GpuInstanceProfile{}.version == nvmlGpuInstanceProfileInfo_v2);
static_assert(AddressingMode{}.version == nvmlDeviceAddressingMode_v1);

// What survey.cc and sample.cc take by position.
static_assert(NVML_TOPOLOGY_SINGLE == 10 && NVML_TOPOLOGY_HOSTBRIDGE == 30 && NVML_TOPOLOGY_SYSTEM == 50);
static_assert(NVML_BRAND_TESLA == 2 && NVML_BRAND_NVIDIA == 14 && NVML_BRAND_TITAN_RTX == 16);
static_assert(NVML_DEVICE_ARCH_KEPLER == 2 && NVML_DEVICE_ARCH_AMPERE == 7 && NVML_DEVICE_ARCH_BLACKWELL == 10);
static_assert(NVML_DEVICE_ADDRESSING_MODE_HMM == 1 && NVML_DEVICE_ADDRESSING_MODE_ATS == 2);
static_assert(NVML_TEMPERATURE_GPU == 0 && NVML_COMPUTE_INSTANCE_ENGINE_PROFILE_SHARED == 0);

}  // namespace
}  // namespace berth::agent::nvml::abi
