#include "agent/runtime/cdi.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "agent/runtime/files.h"

namespace berth::agent {
namespace {

// The oldest that has a device node's hostPath, and names that begin with a digit.
constexpr std::string_view kCdiVersion = "0.5.0";

nlohmann::json EncodeEdits(const ContainerEdits& edits) {
  nlohmann::json json = nlohmann::json::object();
  if (!edits.env.empty()) json["env"] = edits.env;
  for (const DeviceNode& node : edits.nodes) {
    nlohmann::json& entry = json["deviceNodes"].emplace_back();
    entry = {{"path", node.path}, {"type", "c"}, {"major", node.major}, {"minor", node.minor}, {"fileMode", 0666}};
    if (!node.host_path.empty()) entry["hostPath"] = node.host_path;
  }
  for (const Mount& mount : edits.mounts) {
    if (mount.host_path.empty()) {
      const std::vector<std::string> options = {"nosuid", "nodev", "mode=1777", "size=64k"};
      json["mounts"].push_back(
          {{"hostPath", "tmpfs"}, {"type", "tmpfs"}, {"containerPath", mount.path}, {"options", options}});
      continue;
    }
    const std::vector<std::string> options = {mount.socket ? "noexec" : "ro", "nosuid", "nodev", "rbind", "rprivate"};
    json["mounts"].push_back({{"hostPath", mount.host_path}, {"containerPath", mount.path}, {"options", options}});
  }
  if (!edits.hook.empty()) {
    json["hooks"].push_back({{"hookName", "startContainer"}, {"path", edits.hook.front()}, {"args", edits.hook}});
  }
  return json;
}

// runc names a device to systemd by this link. Without it, a reload of systemd can take the device from its container.
void LinkByNumber(const Host& host, const ContainerEdits& edits) {
  for (const DeviceNode& node : edits.nodes) {
    const std::string name = fmt::format("{}:{}", node.major, node.minor);
    if (node.host_path.empty() || host.Has("/dev/char/" + name) || !EnsureFolder(host, "/dev/char")) continue;
    std::error_code ignored;
    std::filesystem::remove(host.At("/dev/char") / name, ignored);
    std::filesystem::create_symlink(node.host_path, host.At("/dev/char") / name, ignored);
  }
}

}  // namespace

ContainerEdits DriverEdits(const DriverFiles& driver) {
  // Through the first, CUDA images ask NVIDIA's own runtime for every GPU. Without the second, Triton, and so
  // torch.compile, looks for libcuda in the loader's cache.
  return {.env = {"NVIDIA_VISIBLE_DEVICES=void", fmt::format("TRITON_LIBCUDA_PATH={}", kCudaImageFolder)},
          .nodes = driver.control_nodes,
          .mounts = driver.mounts,
          .hook = driver.hook};
}

std::string CdiId(std::string_view kind, std::string_view device) { return fmt::format("{}={}", kind, device); }

Result<> WriteCdi(const Host& host, std::string_view name, const CdiSpec& spec) {
  const std::filesystem::path file = host.cdi_folder / fmt::format("{}.json", name);
  if (spec.devices.empty()) return RemoveFiles(host, file);
  nlohmann::json json = {{"cdiVersion", kCdiVersion}, {"kind", spec.kind}};
  json["containerEdits"] = EncodeEdits(spec.common);
  LinkByNumber(host, spec.common);
  for (const auto& [device, edits] : spec.devices) {
    LinkByNumber(host, edits);
    json["devices"].push_back({{"name", device}, {"containerEdits", EncodeEdits(edits)}});
  }
  return EnsureText(host, file, json.dump(1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
}

}  // namespace berth::agent
