#include "agent/node/gpu_direct.h"

#include <fmt/format.h>

#include <algorithm>

#include "agent/node/commands.h"
#include "base/text.h"

namespace berth::agent {

std::vector<std::string> LoadGpuDirectModules(const Host& host) {
  const auto underscored = [](std::string text) {
    std::ranges::replace(text, '-', '_');
    return text;
  };
  const std::string release(Trimmed(host.Read(host.proc_folder / "sys/kernel/osrelease").value_or("")));
  const std::string installed = underscored(host.Read("/lib/modules/" + release + "/modules.dep").value_or(""));
  std::vector<std::string> failures;
  for (const std::string module : {"nvidia_peermem", "nvidia_fs", "gdrdrv"}) {
    if (host.Has("/sys/module/" + module) || !installed.contains("/" + module + ".ko")) continue;
    if (module == "nvidia_peermem" && host.List("/sys/class/infiniband").empty()) continue;
    const Result<std::string> loaded = RunOnHost(host, {"modprobe", module}, std::chrono::seconds(10));
    if (!loaded) failures.push_back(loaded.error().message);
  }
  return failures;
}

void AddGpuDirectFiles(const Host& host, DriverFiles& driver) {
  constexpr uint32_t kStorageNodes = 16;
  const auto add = [&](const std::string& path, std::string_view kind, uint32_t minor) {
    const Result<DeviceNode> node = EnsureDeviceNode(host, driver, path, kind, minor);
    if (node) driver.control_nodes.push_back(*node);
  };
  if (host.Has("/sys/module/gdrdrv")) add("/dev/gdrdrv", "gdrdrv", 0);
  if (!host.Has("/sys/module/nvidia_fs")) return;
  for (uint32_t minor = 0; minor < kStorageNodes; ++minor)
    add(fmt::format("/dev/nvidia-fs{}", minor), "nvidia-fs", minor);
  // cuFile reads udev's records of the drives. The rest of /run/udev has the socket that controls udev.
  for (const char* path : {"/run/udev/data", "/etc/cufile.json"}) {
    if (host.Has(path)) driver.mounts.push_back({path, host.Resolve(path)});
  }
}

}  // namespace berth::agent
