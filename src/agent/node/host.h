#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace berth::agent {

// The node that the agent runs on. Paths are the host's own, as the kubelet and the runtime know them; pass one
// through At before opening it.
struct Host {
  std::string node_name;
  // Where this process sees the host's "/".
  std::filesystem::path root = "/";
  std::filesystem::path kubelet_root = "/var/lib/kubelet";
  // For what must outlast a reboot.
  std::filesystem::path state_folder = "/var/lib/berth";
  std::filesystem::path cdi_folder = "/var/run/cdi";
  std::filesystem::path proc_folder = "/proc";
  std::filesystem::path imex_tls_folder = "/etc/berth/imex-tls";
  // Each is looked for in the usual places if it is empty.
  std::filesystem::path driver_root;
  std::filesystem::path driver_libraries;
  std::filesystem::path containerd_config;
  std::filesystem::path kubelet_config;

  // `path` with its symbolic links followed as the host would follow them. It need not exist.
  [[nodiscard]] std::filesystem::path Resolve(const std::filesystem::path& path) const;
  // Where this process finds `path`. No link leads out of `root`.
  [[nodiscard]] std::filesystem::path At(const std::filesystem::path& path) const;
  [[nodiscard]] bool Has(const std::filesystem::path& path) const;
  // The names in a folder, sorted. None if it cannot be read.
  [[nodiscard]] std::vector<std::string> List(const std::filesystem::path& folder) const;
  [[nodiscard]] Result<std::string> Read(const std::filesystem::path& path) const;
  // Makes the folder if need be. A reader, or the host after a crash, finds the old text or the new, whole.
  [[nodiscard]] Result<> Replace(const std::filesystem::path& path, std::string_view text) const;

  // Differs after each reboot. Empty if it cannot be read.
  [[nodiscard]] std::string BootId() const;
};

}  // namespace berth::agent
