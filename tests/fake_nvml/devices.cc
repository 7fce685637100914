// What the GPUs are, and how they are joined.
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <iterator>

#include "world.h"

namespace berth::agent::nvml::abi {
namespace {

Status GetNumber(Device* device, const char* key, U32* value) {
  return VisitGpu(device, [&](const Json& gpu) {
    *value = gpu.at(key);
    return kSuccess;
  });
}

Status FillPci(const std::string& address, PciInfo* pci) {
  *pci = {.domain = static_cast<U32>(std::stoul(address.substr(0, 4), nullptr, 16)),
          .bus = static_cast<U32>(std::stoul(address.substr(5, 2), nullptr, 16)),
          .device = static_cast<U32>(std::stoul(address.substr(8, 2), nullptr, 16))};
  CopyText("0000" + address, pci->busId, sizeof(pci->busId));
  return kSuccess;
}

// The far end is "switch", a GPU's address, or empty for a link that is down.
Status VisitLink(Device* device, U32 link, const std::function<Status(const std::string& end)>& visit) {
  return VisitGpu(device, [&](const Json& gpu) { return visit(gpu.at("nvlinks").at(link)); });
}

}  // namespace

Status nvmlInit_v2() {
  const Status status =
      VisitMachine([](const Json& machine) { return machine.empty() ? kDriverNotLoaded : machine.value("init", 0); });
  if (status == kSuccess) std::ofstream(FileOf("client-" + std::to_string(getpid()))) << "";
  return status;
}

Status nvmlShutdown() {
  (void)std::remove(FileOf("client-" + std::to_string(getpid())).c_str());
  return kSuccess;
}

Status nvmlSystemGetDriverVersion(char* text, U32 size) {
  return VisitMachine([&](const Json& machine) {
    CopyText(machine.at("driver"), text, size);
    return kSuccess;
  });
}

Status nvmlSystemGetCudaDriverVersion(int* version) {
  return VisitMachine([&](const Json& machine) {
    *version = machine.at("cuda");
    return kSuccess;
  });
}

Status nvmlDeviceGetCount_v2(U32* count) {
  return VisitMachine([&](const Json& machine) {
    *count = machine.at("gpus").size();
    return kSuccess;
  });
}

Status nvmlDeviceGetHandleByIndex_v2(U32 index, Device** device) {
  const Place place{.gpu = index};
  return VisitGpu(&place, [&](const Json&) {
    *device = HandleOf<Device>(index);
    return kSuccess;
  });
}

Status nvmlDeviceGetUUID(Device* device, char* text, U32 size) {
  const auto copy = [&](const Json& owner) {
    CopyText(owner.at("uuid"), text, size);
    return kSuccess;
  };
  if (device->instance == 0) return VisitGpu(device, copy);
  return VisitInstance(device, [&](const Json&, const Json& instance) { return copy(instance); });
}

Status nvmlDeviceGetName(Device* device, char* text, U32 size) {
  return VisitGpu(device, [&](const Json& gpu) {
    CopyText(gpu.at("name"), text, size);
    return kSuccess;
  });
}

Status nvmlDeviceGetMinorNumber(Device* device, U32* minor) { return GetNumber(device, "minor", minor); }

Status nvmlDeviceGetNumaNodeId(Device* device, U32* node) { return GetNumber(device, "ownNumaNode", node); }
Status nvmlDeviceGetBrand(Device* device, U32* brand) { return GetNumber(device, "brand", brand); }

Status nvmlDeviceGetArchitecture(Device* device, U32* value) { return GetNumber(device, "architecture", value); }

Status nvmlDeviceGetAddressingMode(Device* device, AddressingMode* mode) {
  return GetNumber(device, "addressingMode", &mode->value);
}

Status nvmlDeviceGetCudaComputeCapability(Device* device, int* major, int* minor) {
  return VisitGpu(device, [&](const Json& gpu) {
    *major = gpu.at("compute").at(0);
    *minor = gpu.at("compute").at(1);
    return kSuccess;
  });
}

Status nvmlDeviceGetPciInfo_v3(Device* device, PciInfo* pci) {
  return VisitGpu(device, [&](const Json& gpu) { return FillPci(gpu.at("pci"), pci); });
}

Status nvmlDeviceGetTopologyCommonAncestor(Device* a, Device* b, U32* level) {
  return VisitMachine([&](const Json& machine) {
    // Each is a NUMA node, a host bridge and a switch.
    const Json& one = machine.at("gpus").at(a->gpu).at("place");
    const Json& other = machine.at("gpus").at(b->gpu).at("place");
    constexpr U32 kLevels[] = {50, 40, 30, 10};
    *level = kLevels[std::mismatch(one.begin(), one.end(), other.begin()).first - one.begin()];
    return kSuccess;
  });
}

Status nvmlDeviceGetNvLinkState(Device* device, U32 link, U32* active) {
  return VisitLink(device, link, [&](const std::string& end) {
    *active = !end.empty();
    return kSuccess;
  });
}

Status nvmlDeviceGetNvLinkRemoteDeviceType(Device* device, U32 link, U32* type) {
  return VisitLink(device, link, [&](const std::string& end) {
    *type = end == "switch" ? kRemoteSwitch : kRemoteGpu;
    return kSuccess;
  });
}

Status nvmlDeviceGetNvLinkRemotePciInfo_v2(Device* device, U32 link, PciInfo* pci) {
  return VisitLink(device, link,
                   [&](const std::string& end) { return end == "switch" ? kNotSupported : FillPci(end, pci); });
}

Status nvmlDeviceGetGpuFabricInfo(Device* device, FabricInfo* info) {
  return VisitGpu(device, [&](const Json& gpu) {
    const Json& fabric = gpu.at("fabric");
    *info = {.status = fabric.value("status", 0),
             .cliqueId = fabric.at("clique"),
             .state = static_cast<uint8_t>(fabric.value("state", kFabricComplete))};
    std::string digits = fabric.at("cluster");
    std::erase(digits, '-');
    for (size_t i = 0; i < std::size(info->clusterUuid); ++i) {
      info->clusterUuid[i] = std::stoul(digits.substr(2 * i, 2), nullptr, 16);
    }
    return kSuccess;
  });
}

}  // namespace berth::agent::nvml::abi
