#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/node/driver_files.h"
#include "agent/nvml/library.h"
#include "k8s/api/meta.h"
#include "model/machine/machine.h"

namespace berth::agent {

inline constexpr std::string_view kGpuDriver = "gpu.nvidia.com";

// How the agent tells its own offers from another plugin's: its ResourceSlices have this label, and the file names of
// its sockets contain kOwnSocketMark.
inline constexpr std::string_view kManagedByLabel = "app.kubernetes.io/managed-by";
inline constexpr std::string_view kManagedByAgent = "berth-agent";
inline constexpr std::string_view kOwnSocketMark = "berth";

struct Fault {
  enum class Kind : uint8_t { kXid, kLost, kRemapFailed, kNeedsReset, kNeedsReboot, kUnresponsive };

  Kind kind = Kind::kXid;
  uint64_t xid = 0;
  Instant since;

  // "fatal Xid 79"
  [[nodiscard]] std::string Describe() const;
  bool operator==(const Fault&) const = default;
};

// Nothing for a GPU that is sound.
std::optional<Fault::Kind> FaultKindOf(nvml::Condition condition);

struct NodeGpu : nvml::Gpu {
  std::optional<int> numa_node;
  // "pci0000:64", or empty if unknown.
  std::string pcie_root;
  DeviceNode device_node;
  std::vector<DeviceNode> graphics_nodes;

  // Why it failed validation, or empty.
  std::string invalid;
  // The other plugin that advertises it, or empty.
  std::string rival;
  std::optional<Fault> fault;
  bool cordoned = false;
  // The last Xid of any kind, or 0, and later ones that concern only one GPU instance.
  uint64_t last_xid = 0;
  std::map<uint32_t, uint64_t> instance_xids;
  // As last seen, up to a few seconds ago.
  std::vector<nvml::MigInstance> instances;

  // If not, it must not be published at all.
  [[nodiscard]] bool offered() const { return invalid.empty() && rival.empty(); }
  [[nodiscard]] bool unresponsive() const { return fault && fault->kind == Fault::Kind::kUnresponsive; }
  // If not, no new pod may get it: taint it, withdraw it or report it unhealthy.
  [[nodiscard]] bool healthy() const { return !fault && !cordoned; }
  bool operator==(const NodeGpu&) const = default;
};

// The steps of bring-up, in order.
enum class Step : uint8_t { kDriver, kRuntime, kValidation, kPublication };

// What the agent knows of its node. It belongs to the loop's thread.
struct NodeState {
  machine::Machine machine;

  // The step that bring-up has come to, and what holds it there.
  Step step = Step::kDriver;
  std::string obstacle;
  // Whether the first bring-up has ended, or is overdue. Until then, `step` says nothing about the node.
  bool inspected = false;
  // The driver has hung before it described any GPU.
  bool driver_hung = false;
  // The agent has been asked to let go of the driver, and offers no GPU.
  bool released = false;
  // Null until the driver is found, and while it is released. Call it only through a DriverLane.
  std::shared_ptr<nvml::Library> nvml;
  nvml::Versions versions;
  DriverFiles driver;
  // By the number in their names. A GPU that is lost stays, with its fault.
  std::vector<NodeGpu> gpus;
  // What the driver said of each GPU that it counts but cannot describe.
  std::vector<std::string> undescribed;
  // Whether any part offers GPUs, and if so, why they have not all published them yet.
  bool offering = false;
  std::string unpublished;

  // The Node's metadata. Absent until the API server has shown it.
  std::optional<api::Meta> node;
  // "containerd://1.7.24", or empty.
  std::string runtime;

  // Whether the GPUs that are `offered` may be published.
  [[nodiscard]] bool validated() const { return step == Step::kPublication; }
  // By UUID, or by a name such as "gpu-3".
  [[nodiscard]] const NodeGpu* FindGpu(std::string_view id) const;
};

}  // namespace berth::agent
