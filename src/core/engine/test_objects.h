#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "k8s/api/object.h"

// Builders of the objects that the engine's tests and benchmarks feed it.
namespace berth::core::testing {

inline const std::string kGpu = "nvidia.com/gpu";
inline const std::string kClass = "gpu.example.com";
inline const std::string kDraGpu = "deviceclass/gpu.example.com";

inline api::Meta MetaNamed(const std::string& name, const std::string& ns = "") {
  return {.ns = ns, .name = name, .uid = "uid-" + name};
}

inline api::Node MakeNode(const std::string& name, int64_t cpus, int64_t gpus) {
  api::Node node{.meta = MetaNamed(name),
                 .allocatable = {{"cpu", Quantity::Units(cpus)},
                                 {"memory", Quantity::Units(int64_t{1} << 40)},
                                 {"pods", Quantity::Units(110)}}};
  node.meta.labels["kubernetes.io/hostname"] = name;
  if (gpus > 0) node.allocatable[kGpu] = Quantity::Units(gpus);
  return node;
}

inline api::DeviceClass MakeClass() {
  return {.meta = MetaNamed(kClass), .selectors = {"device.driver == \"" + kClass + "\""}};
}

// A device for each letter of `models`.
inline api::ResourceSlice MakeSlice(const std::string& node, const std::string& models) {
  api::ResourceSlice slice{
      .meta = MetaNamed(node),
      .spec = {.driver = kClass, .pool = node, .generation = 1, .slice_count = 1, .reach = {.node_name = node}}};
  for (const char model : models) {
    const std::string name = "d" + std::to_string(slice.spec.devices.size());
    slice.spec.devices.push_back(
        {.name = name,
         .attributes = {{"model", std::string(1, model)}, {"uuid", node + name}},
         .capacity = {{"memory", {.value = Quantity::Units(int64_t{80} << 30), .text = "80Gi"}}}});
  }
  return slice;
}

// For devices of one model, or of any if that is empty.
inline api::DeviceAsk MakeAsk(int64_t count, const std::string& model) {
  api::DeviceAsk ask{.device_class = kClass, .count = count};
  if (!model.empty()) ask.selectors.emplace_back("device.attributes[\"" + kClass + "\"].model == \"" + model + "\"");
  return ask;
}

inline api::ResourceClaim MakeClaim(const std::string& name, int64_t count, const std::string& model) {
  return {.meta = MetaNamed(name, "default"),
          .spec = {.requests = {{.name = "gpu", .alternatives = {MakeAsk(count, model)}}}}};
}

// In the PodGroup `group`, unless that is empty.
inline api::Pod MakePod(const std::string& name, const std::string& group, int64_t cpus, int64_t gpus) {
  api::Pod pod{.meta = MetaNamed(name, "default"), .spec = {.scheduler_name = "berth", .priority = 0}};
  if (!group.empty()) pod.meta.annotations["scheduling.k8s.io/group-name"] = group;
  pod.spec.containers = {{.name = "main", .requests = {{"cpu", Quantity::Units(cpus)}}}};
  if (gpus > 0) pod.spec.containers[0].requests[kGpu] = Quantity::Units(gpus);
  return pod;
}

inline api::PodGroup MakeGroup(const std::string& name, int32_t min_member, const std::string& queue) {
  return {.meta = MetaNamed(name, "default"), .spec = {.min_member = min_member, .queue = queue}};
}

}  // namespace berth::core::testing
