#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/cpu_set.h"
#include "base/string_map.h"
#include "k8s/api/json.h"
#include "k8s/api/meta.h"

namespace berth::tuning {

inline constexpr std::string_view kProfileKind = "PerformanceProfile";
inline constexpr std::string_view kProfileV1 = "performance.openshift.io/v1";
inline constexpr std::string_view kProfileV2 = "performance.openshift.io/v2";

struct PageSize {
  // "2M"
  std::string name;
  int64_t kib = 0;
};

struct HugePages {
  PageSize size;
  int64_t count = 0;
  // If absent, the kernel spreads them over the NUMA nodes.
  std::optional<int> node;
};

// Selects the NICs that agree with every field that is set.
struct NetDevice {
  // With `*` for any text, and a leading `!` to negate.
  std::string name;
  std::optional<uint16_t> vendor;
  std::optional<uint16_t> device;
};

struct CpuFrequencies {
  int64_t isolated_khz = 0;
  int64_t reserved_khz = 0;
};

enum class KernelType : uint8_t { kDefault, kRealTime, kLargePages };

// As a MachineConfig has it: "default", "realtime" or "64k-pages".
std::string_view NameOf(KernelType type);

// A valid PerformanceProfile, with its defaults and its annotations applied. Its text is safe in a shell's quotes, in a
// line of a configuration file and as part of a path.
struct Profile {
  std::string name;
  // Changes with everything below.
  std::string revision;
  api::Labels node_selector;
  api::Labels machine_config_label;
  api::Labels pool_selector;

  // No two of them overlap.
  CpuSet reserved;
  CpuSet isolated;
  CpuSet offlined;
  CpuSet shared;
  CpuSet ovs_dpdk;
  bool balance_isolated = true;
  std::optional<CpuFrequencies> frequencies;

  std::optional<PageSize> default_page_size;
  std::vector<HugePages> pages;
  KernelType kernel = KernelType::kDefault;
  std::vector<std::string> additional_args;
  std::string topology_policy = "best-effort";
  bool user_level_networking = false;
  std::vector<NetDevice> net_devices;
  bool move_irqs = false;

  // The workload hints.
  bool real_time = true;
  bool high_power = false;
  bool per_pod_power = false;
  bool mixed_cpus = false;

  // From annotations.
  bool rps = false;
  bool physical_rps = false;
  bool exec_affinity = true;
  bool dra_manages_resources = false;
  // A JSON object, from which the kubelet's configuration starts.
  std::string kubelet_base = "{}";
  StringMap<std::string> sysctls;
  StringMap<std::string> sysfs;

  // The CPUs that the kernel keeps its own work away from.
  [[nodiscard]] CpuSet Shielded() const { return isolated | ovs_dpdk; }
  [[nodiscard]] CpuSet Named() const { return reserved | isolated | offlined | shared | ovs_dpdk; }
};

// Reads an object of `api_version`, which is kProfileV1 or kProfileV2. Unknown fields are mistakes, unless an API
// server has stored the object. Throws FieldError.
Profile DecodeProfile(api::Json object, std::string_view api_version);

// Whether a node with `labels` has all of `selector`.
bool Selects(const api::Labels& selector, const api::Labels& labels);

// A short digest, for telling whether `text` has changed.
std::string DigestOf(std::string_view text);

}  // namespace berth::tuning
