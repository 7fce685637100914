#include "model/tuning/openshift.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "model/tuning/kubelet_config.h"
#include "model/tuning/runtime.h"
#include "model/tuning/tuned.h"

namespace berth::tuning {
namespace {

using nlohmann::json;

constexpr std::string_view kMachineConfigApi = "machineconfiguration.openshift.io/v1";

constexpr std::string_view kAllocatePagesScript = R"sh(#!/bin/sh
file=/sys/devices/system/node/node$NUMA_NODE/hugepages/hugepages-${HUGEPAGES_SIZE}kB/nr_hugepages
[ -f "$file" ] || { echo "$file is missing" >&2; exit 1; }
for _ in $(seq 60); do
  echo "$HUGEPAGES_COUNT" >"$file"
  [ "$(cat "$file")" = "$HUGEPAGES_COUNT" ] && exit 0
  sleep 1
done
echo "got $(cat "$file") of $HUGEPAGES_COUNT hugepages" >&2
exit 1
)sh";

constexpr std::string_view kOfflineCpusScript = R"(#!/bin/sh
set -e
IFS=,
cd /sys/devices/system/cpu
for cpu in $OFFLINE_CPUS; do
  [ -f "cpu$cpu/online" ] || { echo "CPU $cpu cannot be switched off" >&2; exit 1; }
done
for cpu in $OFFLINE_CPUS; do echo 0 >"cpu$cpu/online"; done
)";

constexpr std::string_view kResetBansScript = R"(#!/bin/sh
set -e
file=/etc/sysconfig/irqbalance
[ -f "$file" ] || exit 0
sed -i '/^[[:space:]]*IRQBALANCE_BANNED_CPUS=/d' "$file"
echo "IRQBALANCE_BANNED_CPUS=${BANNED_CPUS:-0}" >>"$file"
)";

// The files and units of a MachineConfig.
class Ignition {
 public:
  Ignition() { config_["ignition"]["version"] = "3.2.0"; }

  void AddFile(const std::string& path, std::string_view text, int mode = 0644) {
    json& file = config_["storage"]["files"].emplace_back();
    file["path"] = path;
    file["mode"] = mode;
    file["contents"]["source"] = "data:text/plain;charset=utf-8;base64," + ToBase64(text);
  }
  void AddScript(std::string_view name, std::string_view text) { AddFile(ScriptPath(name), text, 0700); }

  // Runs a script once a boot, before the kubelet. `about` has more lines for [Unit].
  void AddUnit(const std::string& name, const std::string& about, const std::vector<std::string>& environment,
               std::string_view script) {
    std::string text = fmt::format("[Unit]\n{}\nBefore=kubelet.service\n\n[Service]\n", about);
    for (const std::string& variable : environment) text += fmt::format("Environment={}\n", variable);
    text += fmt::format("Type=oneshot\nRemainAfterExit=true\nExecStart={}\n\n[Install]\nWantedBy=multi-user.target\n",
                        ScriptPath(script));
    json& unit = config_["systemd"]["units"].emplace_back();
    unit["name"] = name + ".service";
    unit["enabled"] = true;
    unit["contents"] = text;
  }

  [[nodiscard]] const json& config() const { return config_; }

 private:
  static std::string ScriptPath(std::string_view name) { return fmt::format("/usr/local/bin/{}.sh", name); }

  json config_;
};

json IgnitionOf(const Profile& profile) {
  Ignition ignition;
  ignition.AddScript("hugepages-allocation", kAllocatePagesScript);
  ignition.AddScript("set-cpus-offline", kOfflineCpusScript);
  ignition.AddScript("clear-irqbalance-banned-cpus", kResetBansScript);
  ignition.AddFile("/etc/crio/crio.conf.d/99-runtimes.conf", CrioConfigOf(profile));
  if (profile.rps) {
    ignition.AddFile("/etc/sysctl.d/99-default-rps-mask.conf",
                     fmt::format("net.core.rps_default_mask = {}\n", profile.reserved.ToMask()));
  }
  if (profile.rps && !profile.physical_rps) {
    ignition.AddFile(
        "/etc/udev/rules.d/99-netdev-physical-rps.rules",
        R"(SUBSYSTEM=="queues", ACTION=="add", KERNEL=="rx-*", DEVPATH=="/devices/pci*", ATTR{rps_cpus}="0")"
        "\n");
  }
  for (const HugePages& pages : profile.pages) {
    if (!pages.node) continue;
    ignition.AddUnit(fmt::format("hugepages-allocation-{}kB-NUMA{}", pages.size.kib, *pages.node),
                     fmt::format("Description=Set aside pages of {} on NUMA node {}", pages.size.name, *pages.node),
                     {fmt::format("HUGEPAGES_COUNT={}", pages.count), fmt::format("HUGEPAGES_SIZE={}", pages.size.kib),
                      fmt::format("NUMA_NODE={}", *pages.node)},
                     "hugepages-allocation");
  }
  if (!profile.offlined.empty()) {
    ignition.AddUnit("set-cpus-offline", "Description=Switch off CPUs " + profile.offlined.ToList(),
                     {fmt::format("OFFLINE_CPUS={}", fmt::join(profile.offlined.begin(), profile.offlined.end(), ","))},
                     "set-cpus-offline");
  }
  std::vector<std::string> bans;
  if (!profile.ovs_dpdk.empty()) bans.push_back("BANNED_CPUS=" + profile.ovs_dpdk.ToMask());
  ignition.AddUnit("clear-irqbalance-banned-cpus",
                   "Description=Forget the CPUs banned for pods of the last boot\nBefore=irqbalance.service", bans,
                   "clear-irqbalance-banned-cpus");
  return ignition.config();
}

json OpenShiftObject(std::string_view api_version, std::string_view kind, const std::string& name) {
  json object;
  object["apiVersion"] = api_version;
  object["kind"] = kind;
  object["metadata"]["name"] = name;
  return object;
}

json TunedObjectOf(const Profile& profile, const api::Labels& config_label) {
  const std::vector<TunedProfile> profiles = TunedProfilesOf(profile);
  json tuned = OpenShiftObject("tuned.openshift.io/v1", "Tuned", profiles.front().name);
  tuned["metadata"]["namespace"] = "openshift-cluster-node-tuning-operator";
  for (const TunedProfile& each : profiles) {
    json& entry = tuned["spec"]["profile"].emplace_back();
    entry["name"] = each.name;
    entry["data"] = each.data;
  }
  json& recommendation = tuned["spec"]["recommend"][0];
  recommendation["machineConfigLabels"] = config_label;
  recommendation["priority"] = 20;
  recommendation["profile"] = profiles.front().name;
  return tuned;
}

}  // namespace

Result<json> RenderForOpenShift(const Profile& profile) {
  const std::string& key = profile.node_selector.begin()->first;
  if (!key.contains('/') && (profile.machine_config_label.empty() || profile.pool_selector.empty())) {
    return Fail(
        fmt::format("{} {}: spec.nodeSelector: the key must be DOMAIN/ROLE, unless machineConfigLabel and "
                    "machineConfigPoolSelector are set",
                    kProfileKind, profile.name));
  }
  const api::Labels by_role = {{"machineconfiguration.openshift.io/role", key.substr(key.find('/') + 1)}};
  const api::Labels& config_label = profile.machine_config_label.empty() ? by_role : profile.machine_config_label;

  json machine_config = OpenShiftObject(kMachineConfigApi, "MachineConfig", "50-performance-" + profile.name);
  machine_config["metadata"]["labels"] = config_label;
  machine_config["spec"]["config"] = IgnitionOf(profile);
  machine_config["spec"]["kernelType"] = NameOf(profile.kernel);

  json kubelet = OpenShiftObject(kMachineConfigApi, "KubeletConfig", "performance-" + profile.name);
  kubelet["spec"]["kubeletConfig"] = KubeletConfigOf(profile);
  kubelet["spec"]["machineConfigPoolSelector"]["matchLabels"] =
      profile.pool_selector.empty() ? by_role : profile.pool_selector;

  json objects = json::array(
      {machine_config, kubelet, TunedObjectOf(profile, config_label), RuntimeClassOf(profile, kCrioHandler)});
  for (json& object : objects) {
    object["metadata"]["labels"]["performance.openshift.io/weak-owner-reference-name"] = profile.name;
  }
  return objects;
}

}  // namespace berth::tuning
