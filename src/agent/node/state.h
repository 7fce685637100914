#pragma once

#include <array>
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
#include "model/tuning/node_marks.h"

namespace berth::agent {

inline constexpr std::string_view kGpuDriver = "gpu.nvidia.com";

// How the agent tells its own offers from another plugin's: its ResourceSlices have this label, and the file names of
// its sockets contain kOwnSocketMark.
inline constexpr std::string_view kManagedByLabel = "app.kubernetes.io/managed-by";
inline constexpr std::string_view kManagedByAgent = "berth-agent";
inline constexpr std::string_view kOwnSocketMark = "berth";

// The label that names a node's MIG layout, as for NVIDIA's MIG manager.
inline constexpr std::string_view kMigLayoutLabel = "nvidia.com/mig.config";

// "gpu-3", of any of that GPU's devices, such as "gpu-3-mig-1g5gb-19-0". Another text, such as a UUID, stays whole.
std::string_view GpuNameOf(std::string_view device);

struct Fault {
  enum class Kind : uint8_t {
    kXid,
    kLost,
    kRemapFailed,
    kNeedsReset,
    kNeedsReboot,
    kDraining,
    kUnresponsive,
    kRepeated
  };

  Kind kind = Kind::kXid;
  uint64_t xid = 0;
  Instant since;

  // "fatal Xid 79"
  [[nodiscard]] std::string Describe() const;
  // Whether the work that is on the GPU cannot go on.
  [[nodiscard]] bool strands() const {
    return kind == Kind::kXid || kind == Kind::kLost || kind == Kind::kNeedsReset || kind == Kind::kNeedsReboot;
  }
  bool operator==(const Fault&) const = default;
};

// Nothing for a GPU that is sound.
std::optional<Fault::Kind> FaultKindOf(nvml::Condition condition);

// One entry of a GPU's history.
struct Repair {
  // kRefused is for a remedy that could not be carried out, and kCleared for an uncordoning.
  enum class Outcome : uint8_t { kBegun, kReturned, kRefused, kFailed, kCleared };
  static constexpr std::array<std::string_view, 5> kOutcomeWords = {"begun", "returned", "refused", "failed",
                                                                    "cleared"};

  Instant time;
  std::string boot_id;
  std::string fault;
  tuning::Remedy remedy = tuning::Remedy::kNone;
  Outcome outcome = Outcome::kBegun;
  std::string detail;

  bool operator==(const Repair&) const = default;
};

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
  // Its MIG instances are those of a layout, so none is made for a claim.
  bool has_layout = false;
  // It takes no new pod, so that it comes free for another layout.
  bool awaits_layout = false;
  // Its MIG instances pass for whole GPUs.
  bool single_strategy = false;
  // How many pods may take turns on it, outside MIG mode.
  int replicas = 1;
  // The oldest first.
  std::vector<Repair> repairs;

  // If not, it must not be published at all.
  [[nodiscard]] bool offered() const { return invalid.empty() && rival.empty(); }
  [[nodiscard]] bool unresponsive() const { return fault && fault->kind == Fault::Kind::kUnresponsive; }
  // If not, no new pod may get it: taint it, withdraw it or report it unhealthy.
  [[nodiscard]] bool healthy() const { return !fault && !cordoned && !awaits_layout; }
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

  // "pending", "success" or "failed", and why it has failed. Empty unless the agent has a MIG layout to apply.
  std::string layout_state;
  std::string layout_failure;
  // For the roll-out. Absent on a node without GPUs.
  std::optional<tuning::Upkeep> upkeep;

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
