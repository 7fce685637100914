#pragma once

#include <cstdint>

// The part of NVML's binary interface that berth uses. Fields have NVIDIA's names, so that tests/fake_nvml/check_abi.cc
// can compare all of it with NVIDIA's header.
namespace berth::agent::nvml::abi {

using U32 = uint32_t;
using U64 = uint64_t;
using Status = int;

inline constexpr Status kSuccess = 0;
inline constexpr Status kInvalidArgument = 2;
inline constexpr Status kNotSupported = 3;
inline constexpr Status kNoPermission = 4;
inline constexpr Status kNotFound = 6;
inline constexpr Status kInsufficientSize = 7;
inline constexpr Status kDriverNotLoaded = 9;
inline constexpr Status kTimeout = 10;
inline constexpr Status kFunctionNotFound = 13;
inline constexpr Status kGpuIsLost = 15;
inline constexpr Status kResetRequired = 16;
inline constexpr Status kVersionMismatch = 18;
inline constexpr Status kInUse = 19;
inline constexpr Status kInsufficientResources = 23;
inline constexpr Status kGpuNotFound = 28;

inline constexpr U32 kGpuInstanceProfiles = 18;
inline constexpr U32 kComputeInstanceProfiles = 9;
inline constexpr U32 kRemoteGpu = 0;
inline constexpr U32 kRemoteSwitch = 2;
inline constexpr U32 kSmClock = 1;
inline constexpr U32 kMemoryClock = 2;
inline constexpr U32 kMemoryTemperatureField = 82;
inline constexpr U32 kRecoveryActionField = 230;
inline constexpr U32 kCorrectedErrorsField = 3;
inline constexpr U32 kUncorrectedErrorsField = 4;
inline constexpr U32 kLifetimeCorrectedErrorsField = 5;
inline constexpr U32 kLifetimeUncorrectedErrorsField = 6;
inline constexpr U32 kLinkFlitErrorsField = 38;
inline constexpr U32 kLinkDataErrorsField = 45;
inline constexpr U32 kLinkReplaysField = 52;
inline constexpr U32 kLinkRecoveriesField = 59;
inline constexpr U32 kPowerThrottledField = 74;
inline constexpr U32 kHeatThrottledField = 75;
inline constexpr U32 kLinkSentField = 138;
inline constexpr U32 kLinkReceivedField = 139;
inline constexpr U32 kUnsignedIntValue = 1;
inline constexpr U32 kSignedIntValue = 5;
inline constexpr U32 kResetAction = 1;
inline constexpr U32 kRebootAction = 2;
inline constexpr U32 kRecoverImexAction = 5;
// As a field's scope, all links. As an instance's ID, none.
inline constexpr U32 kAllOrNone = 0xFFFFFFFF;
inline constexpr U32 kFabricComplete = 3;
inline constexpr U32 kEngineActive = 1;
inline constexpr U32 kTensorActive = 5;
inline constexpr U32 kDramActive = 10;
inline constexpr U32 kPcieSent = 20;
inline constexpr U32 kPcieReceived = 21;
inline constexpr U64 kXidEvent = 8;

// For the `version` field of the structs that have one.
template <typename T>
constexpr U32 VersionOf(U32 version) {
  return sizeof(T) | version << 24U;
}

struct Device;
struct GpuInstance;
struct ComputeInstance;
struct EventSet;
struct GpmSample;

struct PciInfo {
  char busIdLegacy[16];
  U32 domain, bus, device, pciDeviceId, pciSubSystemId;
  char busId[32];
};
struct Memory {
  U32 version = VersionOf<Memory>(2);
  U64 total, reserved, free, used;
};
struct Utilization {
  U32 gpu, memory;
};
struct AddressingMode {
  U32 version = VersionOf<AddressingMode>(1);
  U32 value;
};
struct FabricInfo {
  uint8_t clusterUuid[16];
  Status status;
  U32 cliqueId;
  uint8_t state;
};
struct Placement {
  U32 start, size;
};
struct GpuInstanceProfile {
  U32 version = VersionOf<GpuInstanceProfile>(2);
  U32 id, isP2pSupported, sliceCount, instanceCount, multiprocessorCount;
  U32 copyEngineCount, decoderCount, encoderCount, jpegCount, ofaCount;
  U64 memorySizeMB;
  char name[96];
};
struct GpuInstanceInfo {
  Device* device;
  U32 id, profileId;
  Placement placement;
};
struct ComputeInstanceProfile {
  U32 id, sliceCount, instanceCount, multiprocessorCount;
  U32 sharedEngineCounts[5];
};
struct EventData {
  Device* device;
  U64 eventType, eventData;
  U32 gpuInstanceId, computeInstanceId;
};
struct ProcessInfo {
  U32 pid;
  U64 usedGpuMemory;
  U32 gpuInstanceId, computeInstanceId;
};
struct ProcessSample {
  U32 pid;
  U64 timeStamp;
  U32 smUtil, memUtil, encUtil, decUtil;
};
struct FieldValue {
  U32 fieldId, scopeId;
  int64_t timestamp, latencyUsec;
  U32 valueType;
  Status nvmlReturn;
  // A union, of which `valueType` says how many bytes count.
  U64 value;
};
struct GpmMetric {
  U32 metricId;
  Status nvmlReturn;
  double value;
  char* metricInfo[3];
};
struct GpmMetrics {
  U32 version = 1;
  U32 numMetrics;
  GpmSample* sample1;
  GpmSample* sample2;
  GpmMetric metrics[333];
};

}  // namespace berth::agent::nvml::abi

// X(name, parameter types...) for each function. All return a Status.
#define BERTH_NVML_FUNCTIONS(X)                                                                    \
  X(nvmlInit_v2)                                                                                   \
  X(nvmlShutdown)                                                                                  \
  X(nvmlSystemGetDriverVersion, char*, U32)                                                        \
  X(nvmlSystemGetCudaDriverVersion, int*)                                                          \
  X(nvmlDeviceGetCount_v2, U32*)                                                                   \
  X(nvmlDeviceGetHandleByIndex_v2, U32, Device**)                                                  \
  X(nvmlDeviceGetUUID, Device*, char*, U32)                                                        \
  X(nvmlDeviceGetName, Device*, char*, U32)                                                        \
  X(nvmlDeviceGetMinorNumber, Device*, U32*)                                                       \
  X(nvmlDeviceGetBrand, Device*, U32*)                                                             \
  X(nvmlDeviceGetArchitecture, Device*, U32*)                                                      \
  X(nvmlDeviceGetAddressingMode, Device*, AddressingMode*)                                         \
  X(nvmlDeviceGetCudaComputeCapability, Device*, int*, int*)                                       \
  X(nvmlDeviceGetMemoryInfo_v2, Device*, Memory*)                                                  \
  X(nvmlDeviceGetPciInfo_v3, Device*, PciInfo*)                                                    \
  X(nvmlDeviceGetTopologyCommonAncestor, Device*, Device*, U32*)                                   \
  X(nvmlDeviceGetNvLinkState, Device*, U32, U32*)                                                  \
  X(nvmlDeviceGetNvLinkRemoteDeviceType, Device*, U32, U32*)                                       \
  X(nvmlDeviceGetNvLinkRemotePciInfo_v2, Device*, U32, PciInfo*)                                   \
  X(nvmlDeviceGetGpuFabricInfo, Device*, FabricInfo*)                                              \
  X(nvmlDeviceGetMigMode, Device*, U32*, U32*)                                                     \
  X(nvmlDeviceSetMigMode, Device*, U32, Status*)                                                   \
  X(nvmlDeviceGetNumaNodeId, Device*, U32*)                                                        \
  X(nvmlDeviceGetCurrentClocksThrottleReasons, Device*, U64*)                                      \
  X(nvmlDeviceGetGpuInstanceProfileInfoV, Device*, U32, GpuInstanceProfile*)                       \
  X(nvmlDeviceGetGpuInstancePossiblePlacements_v2, Device*, U32, Placement*, U32*)                 \
  X(nvmlDeviceGetGpuInstances, Device*, U32, GpuInstance**, U32*)                                  \
  X(nvmlDeviceGetGpuInstanceById, Device*, U32, GpuInstance**)                                     \
  X(nvmlDeviceCreateGpuInstanceWithPlacement, Device*, U32, const Placement*, GpuInstance**)       \
  X(nvmlGpuInstanceGetInfo, GpuInstance*, GpuInstanceInfo*)                                        \
  X(nvmlGpuInstanceDestroy, GpuInstance*)                                                          \
  X(nvmlGpuInstanceGetComputeInstanceProfileInfo, GpuInstance*, U32, U32, ComputeInstanceProfile*) \
  X(nvmlGpuInstanceGetComputeInstances, GpuInstance*, U32, ComputeInstance**, U32*)                \
  X(nvmlGpuInstanceCreateComputeInstance, GpuInstance*, U32, ComputeInstance**)                    \
  X(nvmlComputeInstanceDestroy, ComputeInstance*)                                                  \
  X(nvmlDeviceGetMaxMigDeviceCount, Device*, U32*)                                                 \
  X(nvmlDeviceGetMigDeviceHandleByIndex, Device*, U32, Device**)                                   \
  X(nvmlDeviceGetGpuInstanceId, Device*, U32*)                                                     \
  X(nvmlDeviceGetComputeInstanceId, Device*, U32*)                                                 \
  X(nvmlEventSetCreate, EventSet**)                                                                \
  X(nvmlEventSetFree, EventSet*)                                                                   \
  X(nvmlDeviceRegisterEvents, Device*, U64, EventSet*)                                             \
  X(nvmlEventSetWait_v2, EventSet*, EventData*, U32)                                               \
  X(nvmlDeviceGetUtilizationRates, Device*, Utilization*)                                          \
  X(nvmlDeviceGetEncoderUtilization, Device*, U32*, U32*)                                          \
  X(nvmlDeviceGetDecoderUtilization, Device*, U32*, U32*)                                          \
  X(nvmlDeviceGetTemperature, Device*, U32, U32*)                                                  \
  X(nvmlDeviceGetPowerUsage, Device*, U32*)                                                        \
  X(nvmlDeviceGetTotalEnergyConsumption, Device*, U64*)                                            \
  X(nvmlDeviceGetClockInfo, Device*, U32, U32*)                                                    \
  X(nvmlDeviceGetPcieReplayCounter, Device*, U32*)                                                 \
  X(nvmlDeviceGetRemappedRows, Device*, U32*, U32*, U32*, U32*)                                    \
  X(nvmlDeviceGetFieldValues, Device*, int, FieldValue*)                                           \
  X(nvmlDeviceGetComputeRunningProcesses_v3, Device*, U32*, ProcessInfo*)                          \
  X(nvmlDeviceGetGraphicsRunningProcesses_v3, Device*, U32*, ProcessInfo*)                         \
  X(nvmlDeviceGetMPSComputeRunningProcesses_v3, Device*, U32*, ProcessInfo*)                       \
  X(nvmlDeviceGetProcessUtilization, Device*, ProcessSample*, U32*, U64)                           \
  X(nvmlGpmSampleAlloc, GpmSample**)                                                               \
  X(nvmlGpmSampleFree, GpmSample*)                                                                 \
  X(nvmlGpmSampleGet, Device*, GpmSample*)                                                         \
  X(nvmlGpmMigSampleGet, Device*, U32, GpmSample*)                                                 \
  X(nvmlGpmMetricsGet, GpmMetrics*)
