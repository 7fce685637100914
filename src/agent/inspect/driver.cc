#include "agent/inspect/driver.h"

#include <fmt/format.h>

#include <optional>
#include <string>
#include <vector>

#include "agent/node/driver_files.h"

namespace berth::agent {
namespace {

constexpr const char* kNvmlName = "libnvidia-ml.so.1";

// Where the host's packages, the GPU Operator, GKE on its hosts and in its pods, Talos and NixOS put a driver.
std::vector<std::string> DriverRootsOf(const Host& host) {
  if (!host.driver_root.empty()) return {host.driver_root};
  return {"/",
          "/run/nvidia/driver",
          "/home/kubernetes/bin/nvidia",
          "/usr/local/nvidia",
          "/usr/local/glibc",
          "/run/opengl-driver"};
}

Result<LoadedDriver> LoadFirstDriver(const Host& host) {
  const std::vector<std::string> roots = DriverRootsOf(host);
  std::optional<Error> failure;
  for (const std::string& root : roots) {
    const std::optional<std::filesystem::path> file = FindDriverLibrary(host, root, kNvmlName);
    if (!file) continue;
    auto library = nvml::Library::Load(host.At(host.Resolve(*file)));
    if (library) return LoadedDriver{.nvml = *std::move(library), .root = root};
    if (!failure) failure = library.error();
  }
  if (failure) return std::unexpected(*failure);
  if (!host.driver_libraries.empty())
    return Fail(fmt::format("{} has no {}", host.driver_libraries.string(), kNvmlName));

  // Wherever this process's own loader finds it.
  auto library = nvml::Library::Load(kNvmlName);
  if (library) return LoadedDriver{.nvml = *std::move(library), .root = roots.front()};
  if (!library.error().message.contains("No such file")) return std::unexpected(library.error());
  return Fail(fmt::format("NVIDIA's driver is not installed: NVML ({}) is in no library folder under {}", kNvmlName,
                          fmt::join(roots, " or ")));
}

}  // namespace

Result<LoadedDriver> LoadDriver(const Host& host, const machine::Machine& machine) {
  Result<LoadedDriver> driver = LoadFirstDriver(host);
  if (driver) return driver;
  if (machine.gpus.empty()) return Fail("the PCI bus has no NVIDIA GPU, and " + driver.error().message);
  return Fail(fmt::format("the PCI bus has {} NVIDIA GPU{}, but {}", machine.gpus.size(),
                          machine.gpus.size() == 1 ? "" : "s", driver.error().message));
}

std::string WhyNoGpu(const nvml::Survey& survey) {
  if (survey.failures.empty()) return "NVIDIA's driver is loaded, but has taken no GPU; dmesg may say why";
  return fmt::format("no GPU answers the driver: {}", fmt::join(survey.failures, "; "));
}

}  // namespace berth::agent
