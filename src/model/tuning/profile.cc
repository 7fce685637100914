#include "model/tuning/profile.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "base/hash.h"
#include "base/text.h"
#include "k8s/api/settings.h"
#include "model/tuning/annotations.h"
#include "model/tuning/kubelet_config.h"
#include "model/tuning/safety.h"

namespace berth::tuning {
namespace {

using api::Json;

constexpr std::array<std::string_view, 4> kTopologyPolicies = {"none", "best-effort", "restricted", "single-numa-node"};
constexpr std::array<std::string_view, 2> kKernelPageSizes = {"4k", "64k"};
constexpr std::array<std::string_view, 6> kHugePageNames = {"64k", "2M", "32M", "512M", "1G", "16G"};
constexpr std::array<int64_t, 6> kHugePageKib = {64, 2 << 10, 32 << 10, 512 << 10, 1 << 20, 16 << 20};

int32_t ReadInt32From(Json value, int32_t least) {
  if (api::ReadAtLeast(value, least) > INT32_MAX) value.Reject(fmt::format("must be at most {}", INT32_MAX));
  return static_cast<int32_t>(value.Int());
}

std::string ReadProfileName(Json name) {
  // Leaves room for the prefixes of the objects that are named after it.
  constexpr size_t kLongestName = 200;
  const std::string_view text = name.View();
  if (text.empty()) name.Reject("is required");
  const auto at_edge = [&](char c) { return text.front() == c || text.back() == c; };
  if (text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-") != std::string_view::npos || at_edge('.') ||
      at_edge('-') || text.contains("..") || text.size() > kLongestName) {
    name.Reject(fmt::format("must be up to {} lower-case letters and digits, with - and . between them", kLongestName));
  }
  return std::string(text);
}

api::Labels ReadOneLabel(Json map) {
  api::Labels labels;
  map.ForEachField([&](std::string_view key, Json value) {
    if (key.empty() || !IsMadeOf(key, "_./-") || !IsMadeOf(value.View(), "_.-")) value.Reject("is not a valid label");
    labels.emplace(key, value.View());
  });
  if (labels.size() > 1) map.Reject("must have at most one label");
  return labels;
}

PageSize ReadPageSize(Json size) {
  if (!size) size.Reject("is required");
  const size_t index = api::IndexOfChoice(size, kHugePageNames);
  return {.name = std::string(kHugePageNames.at(index)), .kib = kHugePageKib.at(index)};
}

std::optional<uint16_t> ReadPciId(Json id) {
  if (!id) return std::nullopt;
  const std::string_view text = id.View();
  uint16_t number = 0;
  if (!text.starts_with("0x") || text.size() < 3 || text.size() > 6 ||
      std::from_chars(text.begin() + 2, text.end(), number, 16).ptr != text.end()) {
    id.Reject("must be 0x and one to four hexadecimal digits");
  }
  return number;
}

class SpecReader {
 public:
  SpecReader(Profile& profile, bool v2, bool strict) : profile_(profile), v2_(v2), strict_(strict) {}

  void Read(Json spec) {
    if (!spec) spec.Reject("is required");
    Allow(spec,
          {"cpu", "hardwareTuning", "hugepages", "nodeSelector", "machineConfigLabel", "machineConfigPoolSelector",
           "realTimeKernel", "additionalKernelArgs", "numa", "net", "globallyDisableIrqLoadBalancing", "workloadHints"},
          {"kernelPageSize"});
    ReadCpus(spec["cpu"]);
    ReadFrequencies(spec["hardwareTuning"]);
    ReadHugePages(spec["hugepages"]);
    ReadHints(spec["workloadHints"]);
    ReadKernel(spec);
    ReadNet(spec["net"]);
    Allow(spec["numa"], {"topologyPolicy"});
    if (const Json policy = spec["numa"]["topologyPolicy"]) {
      profile_.topology_policy = kTopologyPolicies.at(api::IndexOfChoice(policy, kTopologyPolicies));
    }
    profile_.move_irqs = spec["globallyDisableIrqLoadBalancing"].Bool(!v2_);
    profile_.node_selector = ReadOneLabel(spec["nodeSelector"]);
    if (profile_.node_selector.empty()) spec["nodeSelector"].Reject("is required, with one label");
    profile_.machine_config_label = ReadOneLabel(spec["machineConfigLabel"]);
    profile_.pool_selector = ReadOneLabel(spec["machineConfigPoolSelector"]);
  }

  void Allow(Json map, std::vector<std::string_view> keys, const std::vector<std::string_view>& v2_keys = {}) const {
    if (!strict_) return;
    for (const std::string_view key : v2_keys) {
      if (!v2_ && map[key]) map[key].Reject(fmt::format("needs apiVersion {}", kProfileV2));
      if (v2_) keys.push_back(key);
    }
    api::RejectUnknownKeys(map, keys);
  }

 private:
  void ReadCpus(Json cpu) {
    if (!cpu) cpu.Reject("is required, with the reserved and the isolated CPUs");
    Allow(cpu, {"reserved", "isolated", "offlined", "balanceIsolated"}, {"shared", "ovsDpdk"});
    const std::array<std::pair<std::string_view, CpuSet*>, 5> sets = {{{"reserved", &profile_.reserved},
                                                                       {"isolated", &profile_.isolated},
                                                                       {"offlined", &profile_.offlined},
                                                                       {"shared", &profile_.shared},
                                                                       {"ovsDpdk", &profile_.ovs_dpdk}}};
    for (const auto& [key, set] : sets) {
      const Result<CpuSet> parsed = CpuSet::ParseList(cpu[key].View());
      if (!parsed) cpu[key].Reject(fmt::format("{}: {}", cpu[key].Dump(), parsed.error().message));
      if (parsed->empty() && (key == "reserved" || key == "isolated"))
        cpu[key].Reject("is required, with at least one CPU");
      for (const auto& [other_key, other] : sets) {
        if (const CpuSet both = *parsed & *other; !both.empty()) {
          cpu[key].Reject(fmt::format("the {} and {} CPUs overlap in {}", other_key, key, both.ToList()));
        }
      }
      *set = *parsed;
    }
    profile_.balance_isolated = cpu["balanceIsolated"].Bool(true);
  }

  void ReadFrequencies(Json tuning) {
    Allow(tuning, {"isolatedCpuFreq", "reservedCpuFreq"});
    const Json isolated = tuning["isolatedCpuFreq"];
    const Json reserved = tuning["reservedCpuFreq"];
    if (!isolated && !reserved) return;
    if (!isolated || !reserved) tuning.Reject("needs both isolatedCpuFreq and reservedCpuFreq, or neither");
    profile_.frequencies = {.isolated_khz = ReadInt32From(isolated, 1), .reserved_khz = ReadInt32From(reserved, 1)};
  }

  void ReadHugePages(Json hugepages) {
    Allow(hugepages, {"defaultHugepagesSize", "pages"});
    for (const Json& item : hugepages["pages"].Items()) {
      Allow(item, {"size", "count", "node"});
      HugePages pages{.size = ReadPageSize(item["size"]), .count = ReadInt32From(item["count"], 0)};
      if (item["node"]) pages.node = ReadInt32From(item["node"], 0);
      for (const HugePages& earlier : profile_.pages) {
        if (earlier.size.kib != pages.size.kib || earlier.node != pages.node) continue;
        item.Reject(fmt::format("duplicates an earlier entry with the size {} and the same node", pages.size.name));
      }
      profile_.pages.push_back(std::move(pages));
    }
    const Json size = hugepages["defaultHugepagesSize"];
    if (size || !profile_.pages.empty()) profile_.default_page_size = ReadPageSize(size);
  }

  void ReadHints(Json hints) {
    Allow(hints, {"realTime", "highPowerConsumption", "perPodPowerManagement"}, {"mixedCpus"});
    profile_.real_time = hints["realTime"].Bool(true);
    profile_.high_power = hints["highPowerConsumption"].Bool();
    profile_.per_pod_power = hints["perPodPowerManagement"].Bool();
    profile_.mixed_cpus = hints["mixedCpus"].Bool();
    if (profile_.high_power && profile_.per_pod_power) {
      hints.Reject("highPowerConsumption and perPodPowerManagement cannot both be true");
    }
    if (!profile_.mixed_cpus) return;
    if (profile_.shared.empty()) hints["mixedCpus"].Reject("needs spec.cpu.shared");
    if (profile_.dra_manages_resources) hints["mixedCpus"].Reject("cannot be used with dra-resource-management");
  }

  void ReadKernel(Json spec) {
    Allow(spec["realTimeKernel"], {"enabled"});
    if (const Json enabled = spec["realTimeKernel"]["enabled"]; enabled.Bool()) {
      if (!profile_.real_time) enabled.Reject("cannot be true while workloadHints.realTime is false");
      profile_.kernel = KernelType::kRealTime;
    }
    if (const Json size = spec["kernelPageSize"]; size && api::IndexOfChoice(size, kKernelPageSizes) == 1) {
      if (profile_.kernel == KernelType::kRealTime) size.Reject("cannot be 64k with realTimeKernel enabled");
      profile_.kernel = KernelType::kLargePages;
    }
    for (const Json& item : spec["additionalKernelArgs"].Items()) {
      for (const std::string_view arg : SplitAt(Trimmed(item.View()), ' ')) {
        if (const Result<> allowed = CheckKernelArg(arg); !allowed) item.Reject(allowed.error().message);
        profile_.additional_args.emplace_back(arg);
      }
    }
  }

  void ReadNet(Json net) {
    Allow(net, {"userLevelNetworking", "devices"});
    profile_.user_level_networking = net["userLevelNetworking"].Bool();
    for (const Json& item : net["devices"].Items()) {
      Allow(item, {"interfaceName", "vendorID", "deviceID"});
      const Json name = item["interfaceName"];
      NetDevice device{
          .name = name.String(), .vendor = ReadPciId(item["vendorID"]), .device = ReadPciId(item["deviceID"])};
      const std::string pattern = device.name.substr(device.name.starts_with('!') ? 1 : 0);
      if (name && (pattern.empty() || !IsMadeOf(pattern, "_.*-"))) {
        name.Reject("must be an interface's name, with * for any text and a leading ! to negate");
      }
      if (device.device && !device.vendor) item["deviceID"].Reject("needs a vendorID");
      profile_.net_devices.push_back(std::move(device));
    }
  }

  Profile& profile_;
  bool v2_;
  bool strict_;
};

}  // namespace

std::string_view NameOf(KernelType type) {
  constexpr std::array<std::string_view, 3> kNames = {"default", "realtime", "64k-pages"};
  return kNames.at(std::to_underlying(type));
}

Profile DecodeProfile(Json object, std::string_view api_version) {
  const Json metadata = object["metadata"];
  Profile profile;
  SpecReader reader(profile, api_version == kProfileV2, metadata["resourceVersion"].View().empty());
  reader.Allow(object, {"apiVersion", "kind", "metadata", "spec", "status"});
  profile.name = ReadProfileName(metadata["name"]);
  const std::string annotations = ReadAnnotations(metadata["annotations"], profile);
  reader.Read(object["spec"]);
  if (const Result<> usable = CheckKubeletBase(profile); !usable) {
    metadata["annotations"][kKubeletAnnotation].Reject(usable.error().message);
  }
  profile.revision = DigestOf(fmt::format("{}\n{}{}", profile.name, annotations, object["spec"].Dump()));
  return profile;
}

bool Selects(const api::Labels& selector, const api::Labels& labels) {
  return !selector.empty() && std::ranges::includes(labels, selector);
}

std::string DigestOf(std::string_view text) { return fmt::format("{:016x}", Fingerprint(text)); }

}  // namespace berth::tuning
