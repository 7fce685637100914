#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/string_map.h"

// What NVIDIA's driver says about GPUs, as plain values.
namespace berth::agent::nvml {

// In memory slices.
struct MigPlacement {
  uint32_t start = 0;
  uint32_t size = 0;

  bool operator==(const MigPlacement&) const = default;
};

struct MigProfile {
  uint32_t id = 0;
  // "1g.5gb", "1g.5gb+me"
  std::string name;
  uint32_t compute_slices = 0;
  // How many can exist at once.
  uint32_t most = 0;
  int64_t memory_bytes = 0;
  uint32_t multiprocessors = 0;
  uint32_t copy_engines = 0;
  uint32_t decoders = 0;
  uint32_t encoders = 0;
  uint32_t jpeg_engines = 0;
  uint32_t ofa_engines = 0;
  std::vector<MigPlacement> placements;

  // "nvidia.com/mig-1g.5gb.me", since a resource's name cannot hold a plus.
  [[nodiscard]] std::string resource() const {
    std::string text = "nvidia.com/mig-" + name;
    std::ranges::replace(text, '+', '.');
    return text;
  }

  bool operator==(const MigProfile&) const = default;
};

struct MigInstance {
  uint32_t profile_id = 0;
  MigPlacement placement;
  uint32_t gpu_instance = 0;
  uint32_t compute_instance = 0;
  // "MIG-...". Empty for a GPU instance without a compute instance, as an interrupted creation leaves it.
  std::string uuid;
  // The UUIDs of its compute instances, if they are anything but one that fills it. `uuid` is then the first.
  std::vector<std::string> subdivisions;

  bool operator==(const MigInstance&) const = default;
};

// The nearest PCIe part that two GPUs share, from the best to the worst.
enum class PciePath : uint8_t { kBoard, kSwitch, kSwitches, kHostBridge, kNumaNode, kSystem };

struct Peer {
  PciePath path = PciePath::kSystem;
  // Direct NVLinks, or those that both have to the NVSwitches.
  int nvlinks = 0;

  bool operator==(const Peer&) const = default;
};

struct Gpu {
  // NVML's order, and the number of its device node. Both can change with a reboot or a reset.
  int index = 0;
  int minor = 0;
  // The number in its name, where that is not `minor`.
  std::optional<int> number;
  std::string uuid;
  // "NVIDIA A100-SXM4-40GB", "Nvidia", "Ampere"
  std::string product;
  std::string brand;
  std::string architecture;
  // "HMM", "ATS" or "None". Empty if the driver does not say.
  std::string addressing_mode;
  int compute_major = 0;
  int compute_minor = 0;
  int64_t memory_bytes = 0;
  // "0000:65:00.0"
  std::string pci_address;

  // Its memory is a NUMA node of the host, where pages stay in use after their process has ended.
  bool is_numa_node = false;
  bool mig_capable = false;
  bool mig_enabled = false;
  // Empty unless MIG is enabled.
  std::vector<MigProfile> mig_profiles;

  int nvswitch_links = 0;
  // Every other GPU, by UUID.
  StringMap<Peer> peers;
  // GPUs that NVLink joins, directly or not, have the same island: the lowest minor number among them.
  int island = 0;
  // "<cluster UUID>.<clique ID>", or empty if it is on no multi-node fabric.
  std::string clique;
  // Why its registration with the fabric is not complete, or empty.
  std::string fabric_problem;

  // "gpu-3"
  [[nodiscard]] std::string name() const { return "gpu-" + std::to_string(number.value_or(minor)); }
  bool operator==(const Gpu&) const = default;
};

struct Versions {
  // "580.126.20"
  std::string driver;
  int cuda_major = 0;
  int cuda_minor = 0;
};

struct Survey {
  // By index.
  std::vector<Gpu> gpus;
  // For each GPU that the driver counts but cannot describe: "GPU 3: the GPU is lost".
  std::vector<std::string> failures;
};

struct Xid {
  // Empty if the driver names no GPU.
  std::string uuid;
  uint64_t code = 0;
  std::optional<uint32_t> gpu_instance;
};

// What keeps a GPU from new work, as it says itself. With kDraining, its work may finish before the reset.
enum class Condition : uint8_t { kSound, kLost, kRemapFailed, kNeedsReset, kNeedsReboot, kDraining };

struct Process {
  // In the host's PID namespace.
  uint32_t pid = 0;
  std::optional<int64_t> memory_bytes;
  std::optional<uint32_t> gpu_instance;
  // Its highest share of the multiprocessors, encoder or decoder since the last sample, in percent.
  uint32_t utilization = 0;
};

// One look at a GPU, or at a MIG instance. What the hardware does not offer is absent.
struct Sample {
  // In percent.
  std::optional<double> utilization;
  std::optional<double> memory_utilization;
  std::optional<double> encoder_utilization;
  std::optional<double> decoder_utilization;
  std::optional<double> memory_used_bytes;
  std::optional<double> memory_free_bytes;
  std::optional<double> memory_reserved_bytes;
  std::optional<double> celsius;
  std::optional<double> memory_celsius;
  std::optional<double> milliwatts;
  std::optional<double> millijoules;
  std::optional<double> sm_megahertz;
  std::optional<double> memory_megahertz;
  std::optional<double> pcie_replays;
  std::optional<double> correctable_remapped_rows;
  std::optional<double> uncorrectable_remapped_rows;
  std::optional<double> remap_failed;
  // ECC errors since the driver was loaded, and in the GPU's life.
  std::optional<double> corrected_errors;
  std::optional<double> uncorrected_errors;
  std::optional<double> lifetime_corrected_errors;
  std::optional<double> lifetime_uncorrected_errors;
  // Over all NVLinks.
  std::optional<double> link_flit_errors;
  std::optional<double> link_data_errors;
  std::optional<double> link_replays;
  std::optional<double> link_recoveries;
  std::optional<double> link_sent_kibibytes;
  std::optional<double> link_received_kibibytes;
  // NVML's bits for why the clocks are held down, and for how long power and heat have done so.
  std::optional<double> throttle_reasons;
  std::optional<double> power_throttled_nanoseconds;
  std::optional<double> heat_throttled_nanoseconds;
  // Means since the last sample, on Hopper and newer: in percent, and in MiB a second.
  std::optional<double> engine_active;
  std::optional<double> tensor_active;
  std::optional<double> dram_active;
  std::optional<double> pcie_sent;
  std::optional<double> pcie_received;
  // Of a whole GPU only.
  std::optional<std::vector<Process>> processes;
  // Whether the processes' `utilization` was measured.
  bool process_utilization = false;
};

}  // namespace berth::agent::nvml
