#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/node/host.h"
#include "base/result.h"

// What a container needs of the host's driver. Each library is mounted under all of its names, in folders that the
// loader searches by itself.
namespace berth::agent {

// Where a container has libcuda and NVML once more, for programs that look for them in the loader's cache and then in
// LD_LIBRARY_PATH. CUDA images have it there.
inline constexpr std::string_view kCudaImageFolder = "/usr/local/nvidia/lib64";

// A character device.
struct DeviceNode {
  // In the container, and on the host.
  std::string path;
  std::string host_path;
  uint32_t major = 0;
  uint32_t minor = 0;

  bool operator==(const DeviceNode&) const = default;
};

struct Mount {
  std::string path;
  // Empty for a small folder in memory, which any user may write.
  std::string host_path;
  // A socket is mounted writable and noexec, and all else read-only.
  bool socket = false;
};

struct DriverFiles {
  // On the host: "/", or where a containerised driver has its files.
  std::filesystem::path root = "/";
  // For every container that has a GPU.
  std::vector<DeviceNode> control_nodes;
  std::vector<Mount> mounts;
  // The command that runs in the container before its own. Empty for none.
  std::vector<std::string> hook;

  // The host's path of one of the driver's programs, such as "nvidia-imex", if it is installed.
  [[nodiscard]] std::optional<std::string> Program(std::string_view name) const;
};

// The host's path of the file `name` in the library folders of the driver at `root`.
std::optional<std::filesystem::path> FindDriverLibrary(const Host& host, const std::filesystem::path& root,
                                                       std::string_view name);

// CUDA needs it. On a host, the first program to use CUDA loads it, which a container may not.
Result<> LoadUnifiedMemoryModule(const Host& host);

// Like the functions below, it makes device nodes that the kernel has and /dev lacks. The error names what is missing.
Result<DriverFiles> FindDriverFiles(const Host& host, const std::filesystem::path& root, std::string_view version);

Result<DeviceNode> GpuDeviceNode(const Host& host, const DriverFiles& driver, int minor);
// Those under /dev/dri, for Vulkan and EGL. None without the module nvidia-drm.
std::vector<DeviceNode> GraphicsDeviceNodes(const Host& host, const std::string& pci_address);
// nvidia-imex runs on the host, whose /dev lacks this node if the driver is in a container.
Result<> EnsureImexControlNode(const Host& host);
// The two capability nodes that a MIG instance needs beside its GPU's.
Result<std::vector<DeviceNode>> MigDeviceNodes(const Host& host, const DriverFiles& driver, int gpu_minor,
                                               uint32_t gpu_instance, uint32_t compute_instance);
// Any other node of the kernel's device `kind`, as /proc/devices calls it: "nvidia-caps-imex-channels".
Result<DeviceNode> EnsureDeviceNode(const Host& host, const DriverFiles& driver, const std::string& path,
                                    std::string_view kind, uint32_t minor);

}  // namespace berth::agent
