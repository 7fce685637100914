#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

// What a computer is made of. CPUs, sockets and NUMA nodes go by the kernel's numbers, and only online CPUs appear.
namespace berth::machine {

struct Core {
  int socket = 0;
  int numa_node = 0;
  // Equal for cores that share a last-level cache.
  int cache = 0;
  // Its hardware threads, ascending.
  std::vector<int> cpus;
};

struct NumaNode {
  int id = 0;
  // Ascending. Empty for a node of memory alone.
  std::vector<int> cpus;
  // Huge pages included.
  int64_t memory_bytes = 0;
  // From each supported page size in bytes to the number set aside.
  std::map<int64_t, int64_t> hugepages;
  // To each node by id, where 10 is local. Empty if unknown.
  std::map<int, int> distances;
};

struct PciDevice {
  // "0000:65:00.0"
  std::string address;
  uint16_t vendor = 0;
  uint16_t device = 0;
  // Absent if the firmware ties it to no single node.
  std::optional<int> numa_node;
  // "pci0000:64"
  std::string root;
  // The addresses of the bridges above it, from the root down.
  std::vector<std::string> bridges;
  // What the kernel calls it as a network interface and as an RDMA device: "eth0", "mlx5_0".
  std::vector<std::string> interfaces;
  std::vector<std::string> rdma_devices;
};

struct Machine {
  // As `uname -m` has it. Each of these is empty if unknown.
  std::string architecture;
  std::string product;
  // "GenuineIntel", "AuthenticAMD"
  std::string cpu_vendor;
  std::string cpu_model;
  // As CPUID has them, or 0.
  int cpu_family = 0;
  int cpu_model_number = 0;
  // By first CPU, by id and by address.
  std::vector<Core> cores;
  std::vector<NumaNode> numa_nodes;
  std::vector<PciDevice> nics;
  // NVIDIA's, with or without a driver.
  std::vector<PciDevice> gpus;
  std::vector<PciDevice> nvswitches;

  // Ascending.
  [[nodiscard]] std::vector<int> Cpus() const;
  [[nodiscard]] const PciDevice* FindGpu(std::string_view address) const;
};

// Reads the machine whose /sys and /proc are under `root`: all of it, whatever this process is confined to. It sets an
// environment variable for hwloc, so call it while no other thread reads the environment.
Result<Machine> Discover(const std::string& root = "/");

// Reads what `lstopo FILE.xml` wrote, in hwloc's format 1, 2 or 3.
Result<Machine> ReadXml(const std::string& path);

}  // namespace berth::machine
