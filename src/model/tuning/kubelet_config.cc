#include "model/tuning/kubelet_config.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <ranges>

#include "base/quantity.h"

namespace berth::tuning {
namespace {

using nlohmann::json;

// The memory manager refuses to start unless its reservation equals this.
Result<Quantity> MemoryKeptFromPods(const json& config) {
  Quantity sum;
  for (const char* pointer : {"/kubeReserved/memory", "/systemReserved/memory", "/evictionHard/memory.available"}) {
    const Result<Quantity> part = Quantity::Parse(config.at(json::json_pointer(pointer)).get<std::string>());
    if (!part)
      return Fail(fmt::format("{} must be an amount such as 500Mi, unless reservedMemory is given", pointer + 1));
    sum += *part;
  }
  return sum;
}

Result<> CheckStringMaps(const json& config) {
  for (const char* key : {"kubeReserved", "systemReserved", "evictionHard", "cpuManagerPolicyOptions"}) {
    if (!config.contains(key)) continue;
    bool strings = config[key].is_object();
    for (const json& value : config[key]) strings = strings && value.is_string();
    if (!strings) return Fail(fmt::format("{} must be a map whose values are in quotes", key));
  }
  return {};
}

void KeepNodesValues(const json& node, bool static_memory, json& config) {
  for (const char* map : {"kubeReserved", "systemReserved", "evictionHard"}) {
    if (!node.contains(map) || !node[map].is_object()) continue;
    for (const auto& [key, value] : node[map].items()) {
      if (!value.is_string()) continue;
      // The memory manager's reservation must equal the sum of these, which a percentage or a stated one rules out.
      const bool summed = static_memory && key.starts_with("memory");
      if (summed && (config.contains("reservedMemory") || !Quantity::Parse(value.get<std::string>()))) continue;
      config[map].emplace(key, value);
    }
  }
}

Result<json> CompleteKubeletConfig(const Profile& profile, const std::vector<std::string>& node_configs = {}) {
  json config = json::parse(profile.kubelet_base);
  if (Result<> typed = CheckStringMaps(config); !typed) return std::unexpected(typed.error());
  config["apiVersion"] = "kubelet.config.k8s.io/v1beta1";
  config["kind"] = "KubeletConfiguration";
  if (profile.dra_manages_resources) {
    config["cpuManagerPolicy"] = "none";
    config["topologyManagerPolicy"] = "none";
    config["memoryManagerPolicy"] = "None";
    return config;
  }
  if (!profile.ovs_dpdk.empty() &&
      config.value(json::json_pointer("/cpuManagerPolicyOptions/strict-cpu-reservation"), "") != "true") {
    return Fail(R"(spec.cpu.ovsDpdk needs cpuManagerPolicyOptions with strict-cpu-reservation: "true" here)");
  }

  config["cpuManagerPolicy"] = "static";
  config["cpuManagerReconcilePeriod"] = "5s";
  config["topologyManagerPolicy"] = profile.topology_policy;
  config["reservedSystemCPUs"] =
      (profile.reserved | profile.ovs_dpdk | (profile.mixed_cpus ? profile.shared : CpuSet())).ToList();
  const bool single_node = profile.topology_policy == "single-numa-node";
  const bool static_memory = single_node || profile.topology_policy == "restricted";
  for (const std::string& text : node_configs | std::views::reverse)
    KeepNodesValues(json::parse(text, nullptr, false), static_memory, config);
  config["kubeReserved"].emplace("memory", "500Mi");
  config["systemReserved"].emplace("memory", "500Mi");
  json& eviction = config["evictionHard"];
  eviction.emplace("memory.available", "100Mi");
  eviction.emplace("nodefs.available", "10%");
  eviction.emplace("imagefs.available", "15%");
  eviction.emplace("nodefs.inodesFree", "5%");

  if (single_node) config["cpuManagerPolicyOptions"].emplace("full-pcpus-only", "true");
  if (!static_memory) return config;
  config["memoryManagerPolicy"] = "Static";
  if (config.contains("reservedMemory")) return config;
  const Result<Quantity> kept = MemoryKeptFromPods(config);
  if (!kept) return std::unexpected(kept.error());
  json& reservation = config["reservedMemory"][0];
  reservation["numaNode"] = 0;
  reservation["limits"]["memory"] = kept->ToString(Quantity::Format::kBinarySi);
  return config;
}

}  // namespace

Result<> CheckKubeletBase(const Profile& profile) {
  const Result<json> config = CompleteKubeletConfig(profile);
  if (!config) return std::unexpected(config.error());
  return {};
}

json KubeletConfigOf(const Profile& profile, const std::vector<std::string>& node_configs) {
  return CompleteKubeletConfig(profile, node_configs).value();
}

}  // namespace berth::tuning
