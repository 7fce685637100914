#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agent/node/driver_files.h"
#include "agent/node/host.h"
#include "base/result.h"
#include "base/string_map.h"

// The Container Device Interface: files that tell the runtime what to put into a container.
namespace berth::agent {

struct ContainerEdits {
  // Each is NAME=VALUE.
  std::vector<std::string> env;
  std::vector<DeviceNode> nodes;
  std::vector<Mount> mounts;
  // As in DriverFiles.
  std::vector<std::string> hook;

  [[nodiscard]] bool empty() const { return env.empty() && nodes.empty() && mounts.empty(); }
};

// What every container with a GPU needs.
ContainerEdits DriverEdits(const DriverFiles& driver);

struct CdiSpec {
  // "berth.dev/gpu"
  std::string_view kind;
  // For a container that gets any of the devices.
  ContainerEdits common;
  StringMap<ContainerEdits> devices;
};

// How the kubelet names a device to the runtime.
std::string CdiId(std::string_view kind, std::string_view device);

// Makes the file NAME.json say `spec`, unless it does. A spec without devices has no file.
Result<> WriteCdi(const Host& host, std::string_view name, const CdiSpec& spec);

}  // namespace berth::agent
