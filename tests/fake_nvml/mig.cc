// MIG instances. Each has at most one compute instance, and then a UUID. That fills it, unless it is "narrow".
#include <algorithm>
#include <random>

#include "world.h"

namespace berth::agent::nvml::abi {
namespace {

std::string NewMigUuid() {
  std::random_device random;
  std::string uuid = "MIG-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
  for (char& each : uuid) {
    if (each == 'x') each = "0123456789abcdef"[random() % 16];
  }
  return uuid;
}

bool HasRoom(const Json& gpu, const Json& instances, U32 profile_id, const Placement& wanted) {
  U32 same = 0;
  for (const Json& instance : instances) {
    const U32 start = instance.at("start");
    const U32 size = ProfileOf(gpu, instance.at("profile")).at("size");
    if (start < wanted.start + wanted.size && wanted.start < start + size) return false;
    same += instance.at("profile") == profile_id;
  }
  return same < ProfileOf(gpu, profile_id).at("most");
}

}  // namespace

Status nvmlDeviceGetMigMode(Device* device, U32* current, U32* pending) {
  return VisitGpu(device, [&](const Json& gpu) {
    *current = *pending = InMigMode(gpu);
    return gpu.contains("mig") ? kSuccess : kNotSupported;
  });
}

Status nvmlDeviceSetMigMode(Device* device, U32 mode, Status* activation) {
  return VisitState(device, [&](const Json& gpu, Json& state) {
    *activation = gpu.at("processes").empty() ? kSuccess : kInUse;
    if (*activation == kSuccess) state["mig"] = mode != 0;
    return kSuccess;
  });
}

Status nvmlDeviceGetGpuInstanceProfileInfoV(Device* device, U32 kind, GpuInstanceProfile* info) {
  return VisitGpu(device, [&](const Json& gpu) {
    if (!InMigMode(gpu)) return kNotSupported;
    const Json& profile = gpu.at("migProfiles").at(kind);
    *info = {.id = profile.at("id"),
             .sliceCount = profile.at("slices"),
             .instanceCount = profile.at("most"),
             .multiprocessorCount = profile.at("multiprocessors"),
             .copyEngineCount = profile.at("slices"),
             .decoderCount = profile.at("decoders"),
             .jpegCount = profile.at("media"),
             .ofaCount = profile.at("media"),
             .memorySizeMB = profile.at("memoryMiB")};
    CopyText("MIG " + profile.at("name").get<std::string>(), info->name, sizeof(info->name));
    return kSuccess;
  });
}

Status nvmlDeviceGetGpuInstancePossiblePlacements_v2(Device* device, U32 id, Placement* placements, U32* count) {
  return VisitGpu(device, [&](const Json& gpu) {
    const Json& profile = ProfileOf(gpu, id);
    *count = 0;
    for (const Json& start : profile.at("starts"))
      placements[(*count)++] = {.start = start, .size = profile.at("size")};
    return kSuccess;
  });
}

Status nvmlDeviceGetGpuInstances(Device* device, U32 id, GpuInstance** found, U32* count) {
  return VisitState(device, [&](const Json&, Json& state) {
    *count = 0;
    for (const Json& instance : state["instances"]) {
      if (instance.at("profile") == id) found[(*count)++] = HandleOf<GpuInstance>(device->gpu, instance.at("id"));
    }
    return kSuccess;
  });
}

Status nvmlDeviceGetGpuInstanceById(Device* device, U32 id, GpuInstance** found) {
  const Place place{.gpu = device->gpu, .instance = id};
  return VisitInstance(&place, [&](const Json&, const Json&) {
    *found = HandleOf<GpuInstance>(device->gpu, id);
    return kSuccess;
  });
}

Status nvmlDeviceCreateGpuInstanceWithPlacement(Device* device, U32 id, const Placement* placement,
                                                GpuInstance** made) {
  return VisitState(device, [&](const Json& gpu, Json& state) {
    if (!InMigMode(gpu)) return kNotSupported;
    const Json& profile = ProfileOf(gpu, id);
    const std::vector<U32> starts = profile.at("starts");
    if (std::ranges::count(starts, placement->start) == 0 || profile.at("size") != placement->size) {
      return kInvalidArgument;
    }
    if (!HasRoom(gpu, state["instances"], id, *placement)) return kInsufficientResources;
    *made = HandleOf<GpuInstance>(device->gpu, placement->start + 1);
    state["instances"].push_back({{"id", (*made)->instance}, {"profile", id}, {"start", placement->start}});
    return kSuccess;
  });
}

Status nvmlGpuInstanceGetInfo(GpuInstance* handle, GpuInstanceInfo* info) {
  return VisitInstance(handle, [&](const Json& gpu, const Json& instance) {
    *info = {.device = HandleOf<Device>(handle->gpu),
             .id = handle->instance,
             .profileId = instance.at("profile"),
             .placement = {.start = instance.at("start"), .size = ProfileOf(gpu, instance.at("profile")).at("size")}};
    return kSuccess;
  });
}

Status nvmlGpuInstanceDestroy(GpuInstance* handle) {
  return VisitState(handle, [&](const Json&, Json& state) {
    Json& instances = state["instances"];
    for (size_t i = 0; i < instances.size(); ++i) {
      if (instances[i]["id"] != handle->instance) continue;
      if (instances[i].contains("uuid")) return kInUse;
      instances.erase(i);
      return kSuccess;
    }
    return kNotFound;
  });
}

Status nvmlGpuInstanceGetComputeInstanceProfileInfo(GpuInstance* handle, U32 kind, U32 /*engines*/,
                                                    ComputeInstanceProfile* info) {
  return VisitInstance(handle, [&](const Json& gpu, const Json& instance) {
    const Json& profile = ProfileOf(gpu, instance.at("profile"));
    *info = {
        .sliceCount = profile.at("slices"), .instanceCount = 1, .multiprocessorCount = profile.at("multiprocessors")};
    if (kind == 1) *info = {.id = 1, .sliceCount = 1, .instanceCount = profile.at("slices"), .multiprocessorCount = 1};
    return kind <= 1 ? kSuccess : kNotSupported;
  });
}

Status nvmlGpuInstanceGetComputeInstances(GpuInstance* handle, U32 id, ComputeInstance** found, U32* count) {
  return VisitInstance(handle, [&](const Json&, const Json& instance) {
    *count = instance.contains("uuid") && instance.value("narrow", false) == (id == 1);
    *found = HandleOf<ComputeInstance>(handle->gpu, handle->instance);
    return kSuccess;
  });
}

Status nvmlGpuInstanceCreateComputeInstance(GpuInstance* handle, U32 /*id*/, ComputeInstance** made) {
  return VisitInstance(handle, [&](const Json&, Json& instance) {
    if (instance.contains("uuid")) return kInsufficientResources;
    instance["uuid"] = NewMigUuid();
    *made = HandleOf<ComputeInstance>(handle->gpu, handle->instance);
    return kSuccess;
  });
}

Status nvmlComputeInstanceDestroy(ComputeInstance* handle) {
  return VisitInstance(handle, [&](const Json& gpu, Json& instance) {
    for (const Json& process : gpu.at("processes")) {
      if (process.value("gpuInstance", 0U) == handle->instance) return kInUse;
    }
    instance.erase("uuid");
    return kSuccess;
  });
}

Status nvmlDeviceGetMaxMigDeviceCount(Device* /*device*/, U32* count) {
  *count = 7;
  return kSuccess;
}

Status nvmlDeviceGetMigDeviceHandleByIndex(Device* device, U32 index, Device** found) {
  return VisitState(device, [&](const Json&, Json& state) {
    const Json& instances = state["instances"];
    if (index >= instances.size() || !instances[index].contains("uuid")) return kNotFound;
    *found = HandleOf<Device>(device->gpu, instances[index].at("id"));
    return kSuccess;
  });
}

Status nvmlDeviceGetGpuInstanceId(Device* device, U32* id) {
  *id = device->instance;
  return device->instance ? kSuccess : kNotSupported;
}

Status nvmlDeviceGetComputeInstanceId(Device* device, U32* id) {
  *id = 0;
  return device->instance ? kSuccess : kNotSupported;
}

}  // namespace berth::agent::nvml::abi
