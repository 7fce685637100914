#include "tools/sandbox/contents.h"

#include <fmt/format.h>

#include <array>
#include <nlohmann/json.hpp>

namespace berth::sandbox {
namespace {

using nlohmann::json;

constexpr std::string_view kDriver = "gpu.example.com";
constexpr const char* kPluginGpu = "nvidia.com/gpu";

struct GpuModel {
  std::string_view name;
  std::string_view architecture;
  std::string_view compute_capability;
  std::string_view memory;
};

constexpr std::array<GpuModel, 2> kModels = {{
    {.name = "H100", .architecture = "Hopper", .compute_capability = "9.0.0", .memory = "80Gi"},
    {.name = "A100", .architecture = "Ampere", .compute_capability = "8.0.0", .memory = "40Gi"},
}};

const GpuModel& ModelOn(int node) { return kModels[static_cast<size_t>(node) % kModels.size()]; }

std::string NodeName(int node) { return fmt::format("gpu-node-{}", node); }

kube::Request Creation(std::string path, const json& object) {
  return {.method = kube::Method::kPost, .path = std::move(path), .body = object.dump()};
}

json NodeObject(int node, int plugin_gpus) {
  const json labels = {{"kubernetes.io/hostname", NodeName(node)},
                       {"kubernetes.io/os", "linux"},
                       {"kubernetes.io/arch", "amd64"},
                       {fmt::format("{}/model", kDriver), ModelOn(node).name},
                       {"berth.dev/simulated", "true"}};
  json room = {{"cpu", "96"}, {"memory", "1Ti"}, {"ephemeral-storage", "4Ti"}, {"pods", "110"}};
  if (plugin_gpus > 0) room[kPluginGpu] = std::to_string(plugin_gpus);
  const json ready = {{"type", "Ready"}, {"status", "True"}, {"reason", "Simulated"}};
  return {{"metadata", {{"name", NodeName(node)}, {"labels", labels}}},
          {"status",
           {{"capacity", room},
            {"allocatable", room},
            {"conditions", json::array({ready})},
            {"nodeInfo", {{"kubeletVersion", "simulated"}}}}}};
}

// The GPUs are split between two NUMA nodes, and each pair shares a PCIe root.
json GpuDevice(int node, int index, int count) {
  const GpuModel& model = ModelOn(node);
  const json attributes = {{"index", {{"int", index}}},
                           {"uuid", {{"string", fmt::format("GPU-{:08x}-0000-4000-8000-{:012x}", node, index)}}},
                           {"model", {{"string", model.name}}},
                           {"architecture", {{"string", model.architecture}}},
                           {"computeCapability", {{"version", model.compute_capability}}},
                           {"driverVersion", {{"version", "580.95.5"}}},
                           {"numa", {{"int", 2 * index / count}}},
                           {"resource.kubernetes.io/pcieRoot", {{"string", fmt::format("pci0000:{:02x}", index / 2)}}}};
  return {{"name", fmt::format("gpu-{}", index)},
          {"attributes", attributes},
          {"capacity", {{"memory", {{"value", model.memory}}}}}};
}

json SliceObject(int node, int gpus, bool beta) {
  json devices = json::array();
  for (int index = 0; index < gpus; ++index) {
    json device = GpuDevice(node, index, gpus);
    const json name = device["name"];
    if (beta) device.erase("name");
    devices.push_back(beta ? json{{"name", name}, {"basic", device}} : device);
  }
  const json pool = {{"name", NodeName(node)}, {"generation", 1}, {"resourceSliceCount", 1}};
  return {{"metadata", {{"name", NodeName(node)}}},
          {"spec", {{"driver", kDriver}, {"nodeName", NodeName(node)}, {"pool", pool}, {"devices", devices}}}};
}

json ClassObject(bool beta) {
  const json selector = {{"cel", {{"expression", fmt::format("device.driver == '{}'", kDriver)}}}};
  json spec = {{"selectors", json::array({selector})}};
  if (!beta) spec["extendedResourceName"] = kPluginGpu;
  return {{"metadata", {{"name", kDriver}}}, {"spec", spec}};
}

}  // namespace

std::vector<kube::Request> CreateDefinitions() {
  const std::vector<const char*> definitions = {
#include "crds.inc"
  };
  std::vector<kube::Request> requests;
  requests.reserve(definitions.size());
  for (const char* yaml : definitions) {
    requests.push_back({.method = kube::Method::kPost,
                        .path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
                        .body = yaml,
                        .content_type = "application/yaml"});
  }
  return requests;
}

std::vector<kube::Request> CreateHardware(int nodes, int gpus_per_node, int minor) {
  const bool beta = minor < kDraStableSince;
  const std::string root = beta ? "/apis/resource.k8s.io/v1beta1/" : "/apis/resource.k8s.io/v1/";
  std::vector<kube::Request> requests = {Creation(root + "deviceclasses", ClassObject(beta))};
  for (int node = 0; node < nodes; ++node) {
    requests.push_back(Creation("/api/v1/nodes", NodeObject(node, beta ? gpus_per_node : 0)));
    requests.push_back(Creation(root + "resourceslices", SliceObject(node, gpus_per_node, beta)));
  }
  return requests;
}

}  // namespace berth::sandbox
