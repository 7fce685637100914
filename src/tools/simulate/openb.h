#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/time.h"
#include "k8s/api/object.h"

// Alibaba's "openb" lists of nodes and pods, and the Kubernetes objects that they stand for.
namespace berth::simulate {

// In a pod's `gpu_milli`.
inline constexpr int64_t kWholeGpu = 1000;

struct OpenbNode {
  std::string name;
  int64_t cpu_milli = 0;
  int64_t memory_mib = 0;
  int64_t gpus = 0;
  std::string model;
};

struct OpenbPod {
  std::string name;
  int64_t cpu_milli = 0;
  int64_t memory_mib = 0;
  // It takes `gpu_milli` of each of `gpus`. Both are zero, or neither.
  int64_t gpus = 0;
  int64_t gpu_milli = 0;
  // Empty for any.
  std::vector<std::string> models;
  // Only if times were asked for.
  Duration created{};
  std::optional<Duration> deleted;

  [[nodiscard]] int64_t demand() const { return gpus * gpu_milli; }
};

enum class OpenbTimes : uint8_t { kIgnored, kNeeded };

// In the order of the file. Names are unique.
Result<std::vector<OpenbNode>> ReadOpenbNodes(const std::string& path);
Result<std::vector<OpenbPod>> ReadOpenbPods(const std::string& path, OpenbTimes times = OpenbTimes::kIgnored);

// A DeviceClass, and for each node a Node and a ResourceSlice of GPUs that can be shared by capacity.
std::vector<api::Object> ObjectsOf(const std::vector<OpenbNode>& nodes);
// Its ResourceClaim, if it needs one, and last the Pod. Both have its name, in the namespace "default".
std::vector<api::Object> ObjectsOf(const OpenbPod& pod);

// Which of its node's GPUs an allocated device is, from zero.
int64_t GpuIndexOf(const api::DeviceResult& result);

}  // namespace berth::simulate
