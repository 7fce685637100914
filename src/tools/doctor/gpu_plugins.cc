// Who offers the GPUs.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "tools/doctor/checks.h"

namespace berth::doctor {
namespace {

constexpr std::string_view kGpuCheck = "gpu-plugins";

bool IsGpuPlugin(api::Json daemon_set) {
  static constexpr std::array kNames = {"nvidia-device-plugin", "k8s-device-plugin",     "dra-driver-gpu",
                                        "dra-driver-nvidia",    "volcano-device-plugin", "vgpu-device-plugin",
                                        "hami-device-plugin"};
  std::string words = daemon_set["metadata"]["name"].String();
  for (const api::Json container : daemon_set["spec"]["template"]["spec"]["containers"].Items()) {
    words += " " + container["image"].String();
  }
  return std::ranges::any_of(kNames, [&](const char* name) { return words.contains(name); });
}

void CheckDaemonSets(Examination& exam) {
  std::vector<std::string> plugins;
  exam.List(kGpuCheck, {"apps/v1", "daemonsets"}, {}, [&](api::Json each) {
    if (IsGpuPlugin(each)) plugins.push_back(KeyIn(each));
  });
  if (plugins.empty()) return;
  exam.Add(kGpuCheck, Finding::Level::kWarning,
           fmt::format("another GPU plugin is installed: DaemonSet {}", Few(plugins)),
           "The scheduler works with it. On its nodes, switch berth-agent's GPU plugins off, or remove it first: the "
           "agent does not offer GPUs that another plugin does.");
}

}  // namespace

void CheckGpuPlugins(Examination& exam, const std::string& dra_version) {
  CheckDaemonSets(exam);
  std::set<std::string> by_dra;
  const auto visit_slice = [&](api::Json slice) {
    const api::Json spec = slice["spec"];
    if (spec["driver"].View() == "gpu.nvidia.com" && !spec["devices"].Items().empty()) {
      by_dra.insert(spec["nodeName"].String());
    }
  };
  if (!dra_version.empty() && !exam.List(kGpuCheck, {dra_version, "resourceslices"}, {}, visit_slice)) return;

  size_t by_plugin = 0;
  std::vector<std::string> both;
  const auto visit_node = [&](api::Json node) {
    const api::Json offered = node["status"]["allocatable"];
    if (!offered["nvidia.com/gpu"].AsQuantity().positive() &&
        !offered["volcano.sh/vgpu-number"].AsQuantity().positive()) {
      return;
    }
    ++by_plugin;
    if (by_dra.contains(KeyIn(node))) both.push_back(KeyIn(node));
  };
  if (!exam.List(kGpuCheck, {"v1", "nodes"}, {}, visit_node)) return;
  if (both.empty()) {
    return exam.Add(
        kGpuCheck, Finding::Level::kOk,
        fmt::format("nodes that offer NVIDIA GPUs: {} through DRA, {} through a device plugin, none both ways",
                    by_dra.size(), by_plugin));
  }
  exam.Add(
      kGpuCheck, Finding::Level::kProblem,
      fmt::format("GPUs are offered through both DRA and a device plugin on {}, so one can go to two pods", Few(both)),
      "Run only one of the two on each node.");
}

}  // namespace berth::doctor
