// What the GPUs do: events, sensors and processes.
#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <limits>
#include <set>
#include <span>
#include <sstream>

#include "world.h"

namespace berth::agent::nvml::abi {

struct EventSet {
  std::streamoff read = 0;
  std::set<U32> gpus;
};

struct GpmSample : Place {};

namespace {

template <typename T>
Status GetReading(Device* device, const char* key, T* value) {
  return VisitGpu(device, [&](const Json& gpu) {
    *value = gpu.at("readings").at(key);
    return kSuccess;
  });
}

// Of the processes in the instance, or on the whole GPU.
U64 SumOfProcesses(const Json& gpu, const Place& place, const char* key) {
  U64 sum = 0;
  for (const Json& process : gpu.at("processes")) {
    if (place.instance == 0 || process.value("gpuInstance", 0U) == place.instance) sum += process.value(key, 0U);
  }
  return sum;
}

Status TakeGpmSample(const Place& place, GpmSample* sample) {
  *sample = {place};
  return VisitGpu(&place, [](const Json& gpu) { return gpu.value("gpm", false) ? kSuccess : kNotSupported; });
}

}  // namespace

Status nvmlEventSetCreate(EventSet** set) {
  *set = new EventSet{.read = std::max<std::streamoff>(std::ifstream(FileOf("xids"), std::ios::ate).tellg(), 0)};
  return kSuccess;
}

Status nvmlEventSetFree(EventSet* set) {
  delete set;
  return kSuccess;
}

Status nvmlDeviceRegisterEvents(Device* device, U64 types, EventSet* set) {
  return VisitGpu(device, [&](const Json&) {
    if (types & kXidEvent) set->gpus.insert(device->gpu);
    return kSuccess;
  });
}

Status nvmlEventSetWait_v2(EventSet* set, EventData* event, U32 /*timeout*/) {
  return VisitMachine([&](const Json&) {
    std::ifstream file(FileOf("xids"));
    file.seekg(set->read);
    for (std::string line; std::getline(file, line) && !file.eof();) {
      set->read = file.tellg();
      U32 gpu = 0;
      U64 code = 0;
      U32 instance = kAllOrNone;
      std::istringstream(line + " " + std::to_string(kAllOrNone)) >> gpu >> code >> instance;
      *event = {.device = HandleOf<Device>(gpu), .eventType = kXidEvent, .eventData = code, .gpuInstanceId = instance};
      if (set->gpus.contains(gpu)) return kSuccess;
    }
    return kTimeout;
  });
}

Status nvmlDeviceGetMemoryInfo_v2(Device* device, Memory* memory) {
  if (memory->version != VersionOf<Memory>(2)) return kInvalidArgument;
  const auto fill = [&](const Json& gpu, const Json& owner) {
    memory->total = owner.at("memoryMiB").get<U64>() << 20U;
    memory->reserved = 0;
    memory->used = (SumOfProcesses(gpu, *device, "memoryMiB") + gpu.value("cachedMiB", 0U)) << 20U;
    memory->free = memory->total - memory->used;
    return kSuccess;
  };
  if (device->instance == 0) return VisitGpu(device, [&](const Json& gpu) { return fill(gpu, gpu); });
  return VisitInstance(
      device, [&](const Json& gpu, const Json& instance) { return fill(gpu, ProfileOf(gpu, instance.at("profile"))); });
}

Status nvmlDeviceGetUtilizationRates(Device* device, Utilization* rates) {
  return VisitGpu(device, [&](const Json& gpu) {
    *rates = {.gpu = static_cast<U32>(SumOfProcesses(gpu, *device, "utilization")),
              .memory = gpu.at("readings").at("memoryUtilization")};
    return InMigMode(gpu) ? kNotSupported : kSuccess;
  });
}

Status nvmlDeviceGetEncoderUtilization(Device* device, U32* value, U32* /*period*/) {
  return GetReading(device, "encoder", value);
}

Status nvmlDeviceGetDecoderUtilization(Device* device, U32* value, U32* /*period*/) {
  return GetReading(device, "decoder", value);
}

Status nvmlDeviceGetTemperature(Device* device, U32 /*sensor*/, U32* value) {
  return GetReading(device, "celsius", value);
}

Status nvmlDeviceGetPowerUsage(Device* device, U32* value) { return GetReading(device, "milliwatts", value); }

Status nvmlDeviceGetTotalEnergyConsumption(Device* device, U64* value) {
  return GetReading(device, "millijoules", value);
}

Status nvmlDeviceGetClockInfo(Device* device, U32 clock, U32* value) {
  return GetReading(device, clock == kMemoryClock ? "memoryMegahertz" : "smMegahertz", value);
}

Status nvmlDeviceGetCurrentClocksThrottleReasons(Device* device, U64* bits) {
  return GetReading(device, "throttleReasons", bits);
}
Status nvmlDeviceGetPcieReplayCounter(Device* device, U32* value) { return GetReading(device, "replays", value); }

Status nvmlDeviceGetRemappedRows(Device* device, U32* correctable, U32* uncorrectable, U32* pending, U32* failed) {
  *uncorrectable = *pending = *failed = 0;
  VisitGpu(device, [&](const Json& gpu) {
    *failed = gpu.value("remapFailed", false);
    return kSuccess;
  });
  return GetReading(device, "remappedRows", correctable);
}

Status nvmlDeviceGetFieldValues(Device* device, int count, FieldValue* values) {
  for (FieldValue& field : std::span(values, count)) {
    field.nvmlReturn = VisitGpu(device, [&](const Json& gpu) {
      const bool heat = field.fieldId == kMemoryTemperatureField;
      field.value = heat ? gpu.at("readings").at("memoryCelsius") : gpu.at("fields").at(std::to_string(field.fieldId));
      // A narrow value leaves the rest of the union as it was.
      field.valueType = heat || field.fieldId == kRecoveryActionField ? kUnsignedIntValue : 3;
      if (field.valueType == kUnsignedIntValue) field.value |= U64{0xdead} << 32U;
      return kSuccess;
    });
  }
  return kSuccess;
}

Status nvmlDeviceGetComputeRunningProcesses_v3(Device* device, U32* count, ProcessInfo* infos) {
  return VisitGpu(device, [&](const Json& gpu) {
    Json processes = gpu.at("processes");
    for (const auto& entry : std::filesystem::directory_iterator(FileOf(""))) {
      const std::string name = entry.path().filename();
      if (!name.starts_with("context-")) continue;
      const int pid = std::stoi(name.substr(name.find('-') + 1));
      std::string uuid;
      std::ifstream(entry.path()) >> uuid;
      if (uuid == gpu.at("uuid").get<std::string>() && kill(pid, 0) == 0)
        processes.push_back({{"pid", pid}, {"memoryMiB", 416U}});
    }
    if (std::exchange(*count, processes.size()) < processes.size()) return kInsufficientSize;
    for (const Json& process : processes) {
      *infos++ = {.pid = process.at("pid"),
                  .usedGpuMemory = process.at("memoryMiB").get<U64>() << 20U,
                  .gpuInstanceId = process.value("gpuInstance", std::numeric_limits<U32>::max())};
    }
    return kSuccess;
  });
}

Status nvmlDeviceGetGraphicsRunningProcesses_v3(Device* /*device*/, U32* count, ProcessInfo* /*infos*/) {
  *count = 0;
  return kSuccess;
}

Status nvmlDeviceGetMPSComputeRunningProcesses_v3(Device* /*device*/, U32* /*count*/, ProcessInfo* /*infos*/) {
  return kNotSupported;
}

Status nvmlDeviceGetProcessUtilization(Device* device, ProcessSample* samples, U32* count, U64 /*since*/) {
  const U64 now = std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  return VisitGpu(device, [&](const Json& gpu) {
    if (InMigMode(gpu)) return kNotSupported;
    if (std::exchange(*count, 0) < gpu.at("processes").size()) return kInsufficientSize;
    for (const Json& process : gpu.at("processes")) {
      const U32 busy = process.value("utilization", 0U);
      if (busy > 0) samples[(*count)++] = {.pid = process.at("pid"), .timeStamp = now, .smUtil = busy};
    }
    return *count > 0 ? kSuccess : kNotFound;
  });
}

Status nvmlGpmSampleAlloc(GpmSample** sample) {
  *sample = new GpmSample;
  return kSuccess;
}

Status nvmlGpmSampleFree(GpmSample* sample) {
  delete sample;
  return kSuccess;
}

Status nvmlGpmSampleGet(Device* device, GpmSample* sample) { return TakeGpmSample(*device, sample); }

Status nvmlGpmMigSampleGet(Device* device, U32 instance, GpmSample* sample) {
  return TakeGpmSample({.gpu = device->gpu, .instance = instance}, sample);
}

Status nvmlGpmMetricsGet(GpmMetrics* query) {
  return VisitGpu(query->sample2, [&](const Json& gpu) {
    for (GpmMetric& metric : std::span(query->metrics, query->numMetrics)) {
      metric.nvmlReturn = kSuccess;
      const auto busy = static_cast<double>(SumOfProcesses(gpu, *query->sample2, "utilization"));
      metric.value = metric.metricId == kEngineActive ? busy : busy / 2;
    }
    return kSuccess;
  });
}

}  // namespace berth::agent::nvml::abi
