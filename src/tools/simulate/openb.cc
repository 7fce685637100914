#include "tools/simulate/openb.h"

#include <fmt/core.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "base/text.h"
#include "tools/simulate/csv.h"
#include "tools/simulate/trace.h"

namespace berth::simulate {
namespace {

constexpr std::string_view kOpenbDriver = "gpu.simulate.berth.dev";
constexpr std::string_view kGpuPrefix = "gpu-";
constexpr int64_t kMostOfAResource = 1'000'000'000'000;
// What one ResourceSlice can list.
constexpr int64_t kMostGpusOnANode = 128;
constexpr size_t kMostOpenbNodes = 100'000;
constexpr int64_t kMostOpenbGpus = 500'000;
constexpr size_t kLongestGpuSpec = 2'000;
constexpr int64_t kMostGpusOfAPod = 1'000'000;
// Lets no node run out of pod slots, which the lists do not have.
constexpr int64_t kOpenbPodSlots = 1'000'000'000;

void ReadOpenbTimes(const CsvRow& row, OpenbPod& pod) {
  if (!row.Has("creation_time")) row.Reject("creation_time", "is missing, and only --fill can do without it");
  pod.created = FromSeconds(row.Number("creation_time", 0, kMaxTraceSeconds));
  if (!row.Has("deletion_time")) return;
  pod.deleted = FromSeconds(row.Number("deletion_time", 0, kMaxTraceSeconds));
  if (*pod.deleted < pod.created) row.Reject("deletion_time", "is before the creation_time");
}

OpenbPod OpenbPodIn(const CsvRow& row, StringTable<int>& names) {
  OpenbPod pod{.name = row.UniqueName("name", names),
               .cpu_milli = row.Integer("cpu_milli", 0, kMostOfAResource),
               .memory_mib = row.Integer("memory_mib", 0, kMostOfAResource),
               .gpus = row.Integer("num_gpu", 0, kMostGpusOfAPod)};
  if (pod.gpus == 0) {
    // The published lists have 0 here, and some copies a whole GPU or nothing.
    if (row.Has("gpu_milli")) (void)row.Integer("gpu_milli", 0, kWholeGpu);
    return pod;
  }
  pod.gpu_milli = row.Integer("gpu_milli", 1, kWholeGpu);
  if (row.Text("gpu_spec").size() > kLongestGpuSpec) {
    row.Reject("gpu_spec", fmt::format("is longer than {} bytes", kLongestGpuSpec));
  }
  for (const std::string_view model : SplitAt(row.Text("gpu_spec"), '|')) {
    if (!Trimmed(model).empty()) pod.models.emplace_back(Trimmed(model));
  }
  std::ranges::sort(pod.models);
  pod.models.erase(std::unique(pod.models.begin(), pod.models.end()), pod.models.end());
  return pod;
}

api::ResourceList CpuAndMemory(int64_t cpu_milli, int64_t memory_mib) {
  return {{"cpu", Quantity::Millis(cpu_milli)}, {"memory", Quantity::Units(memory_mib << 20)}};
}

api::ResourceSlice SliceOf(const OpenbNode& node) {
  api::ResourceSlice slice{.meta = {.name = node.name, .uid = node.name},
                           .spec = {.driver = std::string(kOpenbDriver),
                                    .pool = node.name,
                                    .generation = 1,
                                    .slice_count = 1,
                                    .reach = {.node_name = node.name}}};
  for (int64_t i = 0; i < node.gpus; ++i) {
    slice.spec.devices.push_back(
        {.name = fmt::format("{}{}", kGpuPrefix, i),
         .attributes = {{"model", node.model}},
         .capacity = {{"compute", {.value = Quantity::Units(kWholeGpu), .text = std::to_string(kWholeGpu)}}},
         .allow_multiple_allocations = true});
  }
  return slice;
}

std::string AsCelString(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    const bool special = c == '"' || c == '\\' || static_cast<unsigned char>(c) < ' ';
    literal += special ? fmt::format("\\x{:02x}", static_cast<int>(c)) : std::string(1, c);
  }
  return literal + "\"";
}

api::DeviceAsk GpuAskOf(const OpenbPod& pod) {
  api::DeviceAsk ask{.device_class = std::string(kOpenbDriver),
                     .count = pod.gpus,
                     .capacity = {{"compute", Quantity::Units(pod.gpu_milli)}}};
  std::string models;
  for (const std::string& model : pod.models) models += (models.empty() ? "" : ", ") + AsCelString(model);
  if (!models.empty()) {
    ask.selectors.emplace_back(fmt::format("device.attributes[\"{}\"].model in [{}]", kOpenbDriver, models));
  }
  return ask;
}

}  // namespace

Result<std::vector<OpenbNode>> ReadOpenbNodes(const std::string& path) {
  std::vector<OpenbNode> nodes;
  StringTable<int> names;
  int64_t gpus = 0;
  const CsvColumns columns{.required = {"sn", "cpu_milli", "memory_mib", "gpu"}, .optional = {"model"}};
  const Result<> read = ReadCsv(path, columns, [&](const CsvRow& row) {
    nodes.push_back({.name = row.UniqueName("sn", names),
                     .cpu_milli = row.Integer("cpu_milli", 0, kMostOfAResource),
                     .memory_mib = row.Integer("memory_mib", 0, kMostOfAResource),
                     .gpus = row.Integer("gpu", 0, kMostGpusOnANode),
                     .model = row.Has("model") ? row.Name("model") : ""});
    gpus += nodes.back().gpus;
    if (nodes.size() > kMostOpenbNodes) row.Reject("sn", fmt::format("more than {} nodes", kMostOpenbNodes));
    if (gpus > kMostOpenbGpus) row.Reject("gpu", fmt::format("more than {} GPUs in all", kMostOpenbGpus));
  });
  if (!read) return std::unexpected(read.error());
  if (nodes.empty()) return Fail(path + ": it lists no nodes");
  return nodes;
}

Result<std::vector<OpenbPod>> ReadOpenbPods(const std::string& path, OpenbTimes times) {
  std::vector<OpenbPod> pods;
  StringTable<int> names;
  const CsvColumns columns{.required = {"name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli"},
                           .optional = {"gpu_spec", "creation_time", "deletion_time"}};
  const Result<> read = ReadCsv(path, columns, [&](const CsvRow& row) {
    pods.push_back(OpenbPodIn(row, names));
    if (times == OpenbTimes::kNeeded) ReadOpenbTimes(row, pods.back());
  });
  if (!read) return std::unexpected(read.error());
  return pods;
}

std::vector<api::Object> ObjectsOf(const std::vector<OpenbNode>& nodes) {
  std::vector<api::Object> objects;
  objects.emplace_back(api::DeviceClass{.meta = {.name = std::string(kOpenbDriver)}});
  for (const OpenbNode& node : nodes) {
    api::Node object{.meta = {.name = node.name, .uid = node.name},
                     .allocatable = CpuAndMemory(node.cpu_milli, node.memory_mib)};
    object.allocatable["pods"] = Quantity::Units(kOpenbPodSlots);
    objects.emplace_back(std::move(object));
    if (node.gpus > 0) objects.emplace_back(SliceOf(node));
  }
  return objects;
}

std::vector<api::Object> ObjectsOf(const OpenbPod& pod) {
  const api::Meta meta{.ns = "default", .name = pod.name, .uid = pod.name};
  std::vector<api::Object> objects;
  api::Pod object{.meta = meta, .spec = {.scheduler_name = "berth", .priority = 0}};
  object.spec.containers = {{.name = "main", .requests = CpuAndMemory(pod.cpu_milli, pod.memory_mib)}};
  if (pod.gpus > 0) {
    object.spec.claims = {{.name = "gpu", .claim_name = pod.name}};
    objects.emplace_back(
        api::ResourceClaim{.meta = meta, .spec = {.requests = {{.name = "gpu", .alternatives = {GpuAskOf(pod)}}}}});
  }
  objects.emplace_back(std::move(object));
  return objects;
}

int64_t GpuIndexOf(const api::DeviceResult& result) {
  return ParseWholeNumber(std::string_view(result.device).substr(kGpuPrefix.size())).value_or(0);
}

}  // namespace berth::simulate
