#include "tools/sandbox/contents.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

namespace berth::sandbox {
namespace {

using nlohmann::json;

constexpr std::string_view kDriver = "gpu.example.com";
constexpr const char* kPluginGpu = "nvidia.com/gpu";

int RackOf(const Settings& settings, int node) { return node * settings.racks / settings.nodes; }

std::string RackName(int rack) { return fmt::format("r{}", rack); }

const GpuModel& ModelOn(const Settings& settings, int node) {
  const auto turn = static_cast<size_t>(settings.racks > 0 ? RackOf(settings, node) : node);
  return settings.models[turn % settings.models.size()];
}

std::string NodeName(int node) { return fmt::format("gpu-node-{}", node); }

kube::Request Creation(std::string path, const json& object) {
  return {.method = kube::Method::kPost, .path = std::move(path), .body = object.dump()};
}

json NodeObject(const Settings& settings, int node, int plugin_gpus) {
  json labels = {{"kubernetes.io/hostname", NodeName(node)},
                 {"kubernetes.io/os", "linux"},
                 {"kubernetes.io/arch", "amd64"},
                 {fmt::format("{}/model", kDriver), ModelOn(settings, node).name},
                 {"berth.dev/simulated", "true"}};
  if (settings.racks > 0) labels["rack"] = RackName(RackOf(settings, node));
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
json GpuDevice(const GpuModel& model, int node, int index, int count) {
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

json SliceObject(const GpuModel& model, int node, int gpus, bool beta) {
  json devices = json::array();
  for (int index = 0; index < gpus; ++index) {
    json device = GpuDevice(model, node, index, gpus);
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

json RackObject(int rack) {
  json member = {{"type", "Node"}};
  member["selector"]["labelMatch"]["matchLabels"]["rack"] = RackName(rack);
  return {{"apiVersion", "topology.volcano.sh/v1alpha1"},
          {"kind", "HyperNode"},
          {"metadata", {{"name", RackName(rack)}}},
          {"spec", {{"tier", 1}, {"tierName", "rack"}, {"members", json::array({member})}}}};
}

// A test compares these with the chart's user-roles.yaml.
json UserRoleObject(const std::string& role, const json& verbs) {
  json rules = json::array();
  const auto add = [&](std::string_view group, const std::vector<std::string>& resources, const json& allowed) {
    rules.push_back({{"apiGroups", json::array({group})}, {"resources", resources}, {"verbs", allowed}});
  };
  add("batch.volcano.sh", {"jobs", "cronjobs"}, verbs);
  add("flow.volcano.sh", {"jobflows", "jobtemplates"}, verbs);
  add("bus.volcano.sh", {"commands"}, verbs);
  add("scheduling.volcano.sh", {"podgroups"}, verbs);
  add("resource.nvidia.com", {"computedomains"}, verbs);
  if (role == "view") add("berth.dev", {"usagerecords"}, verbs);
  if (role == "edit") add("berth.dev", {"inquiries"}, json::array({"create", "get", "delete"}));
  json metadata = {{"name", "berth-" + role}};
  metadata["labels"]["rbac.authorization.k8s.io/aggregate-to-" + role] = "true";
  return {{"metadata", metadata}, {"rules", rules}};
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

std::vector<kube::Request> CreateHardware(const Settings& settings, int minor) {
  const bool beta = minor < kDraStableSince;
  const std::string root = beta ? "/apis/resource.k8s.io/v1beta1/" : "/apis/resource.k8s.io/v1/";
  const int gpus = settings.gpus_per_node;
  std::vector<kube::Request> requests = {Creation(root + "deviceclasses", ClassObject(beta))};
  for (int node = 0; node < settings.nodes; ++node) {
    requests.push_back(Creation("/api/v1/nodes", NodeObject(settings, node, beta ? gpus : 0)));
    requests.push_back(Creation(root + "resourceslices", SliceObject(ModelOn(settings, node), node, gpus, beta)));
  }
  for (int rack = 0; rack < settings.racks; ++rack) {
    requests.push_back(Creation("/apis/topology.volcano.sh/v1alpha1/hypernodes", RackObject(rack)));
  }
  return requests;
}

std::vector<kube::Request> CreateNamespacesAndRoles(const std::vector<Tenant>& tenants) {
  const std::string roles = "/apis/rbac.authorization.k8s.io/v1/clusterroles";
  std::vector<kube::Request> requests = {
      Creation(roles, UserRoleObject("view", json::array({"get", "list", "watch"}))),
      Creation(roles,
               UserRoleObject("edit", json::array({"create", "update", "patch", "delete", "deletecollection"})))};
  std::set<std::string> made = {"default"};
  for (const Tenant& tenant : tenants) {
    if (!made.insert(tenant.ns).second) continue;
    requests.push_back(Creation("/api/v1/namespaces", {{"metadata", {{"name", tenant.ns}}}}));
  }
  return requests;
}

std::vector<kube::Request> CreateRoleBindings(const std::vector<Tenant>& tenants) {
  std::vector<kube::Request> requests;
  requests.reserve(tenants.size());
  for (const Tenant& tenant : tenants) {
    const json subject = {{"kind", "User"}, {"name", tenant.user}};
    requests.push_back(Creation(fmt::format("/apis/rbac.authorization.k8s.io/v1/namespaces/{}/rolebindings", tenant.ns),
                                {{"metadata", {{"name", tenant.user}}},
                                 {"roleRef", {{"kind", "ClusterRole"}, {"name", "edit"}}},
                                 {"subjects", json::array({subject})}}));
  }
  return requests;
}

}  // namespace berth::sandbox
