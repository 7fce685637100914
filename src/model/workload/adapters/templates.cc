#include "model/workload/adapters/templates.h"

#include <fmt/format.h>

#include <iterator>
#include <utility>
#include <vector>

#include "k8s/api/decode.h"
#include "k8s/api/encode.h"
#include "k8s/api/manifest.h"

namespace berth::workload {
namespace {

std::string EncodeMerged(api::Labels own, api::Json inherited) {
  own.merge(api::DecodeLabels(inherited));
  std::vector<std::string> fields;
  for (const auto& [key, value] : own) fields.push_back(api::Quote(key) + ":" + api::Quote(value));
  return fmt::format("{{{}}}", fmt::join(fields, ","));
}

}  // namespace

api::Pod DecodeTemplate(api::Json pod_template, const api::Meta& workload) {
  const api::Json metadata = pod_template["metadata"];
  api::Pod pod = api::DecodePod(pod_template, {.ns = workload.ns,
                                               .labels = api::DecodeLabels(metadata["labels"]),
                                               .annotations = api::DecodeLabels(metadata["annotations"])});
  pod.spec.volumes.clear();
  pod.spec.gates.clear();
  return pod;
}

void RejectTooManyPods(api::Json where, int64_t pods, size_t bytes_each) {
  constexpr int64_t kMostPods = 150'000;
  if (pods > kMostPods) where.Reject(fmt::format("makes more than {} pods", kMostPods));
  if (pods * bytes_each > api::kMaxMadeBytes) {
    where.Reject(fmt::format("makes more than {} MiB of pods", api::kMaxMadeBytes >> 20));
  }
}

std::string PodFromTemplate(api::Json pod_template, std::string_view kind, const api::Meta& workload,
                            std::string_view name, api::Labels labels, api::Labels annotations) {
  const api::Json metadata = pod_template["metadata"];
  return fmt::format(
      R"({{"apiVersion":"v1","kind":"Pod","metadata":{{"name":{},"namespace":{},"labels":{},"annotations":{},)"
      R"("ownerReferences":[{{"kind":"{}","name":{},"controller":true}}]}},"spec":{}}})",
      api::Quote(name), api::Quote(workload.ns), EncodeMerged(std::move(labels), metadata["labels"]),
      EncodeMerged(std::move(annotations), metadata["annotations"]), kind, api::Quote(workload.name),
      pod_template["spec"] ? pod_template["spec"].Dump() : "{}");
}

void RepelOtherGroups(api::Pod& pod, std::string_view node_label, std::initializer_list<std::string_view> labels) {
  using enum api::Requirement::Operator;
  const api::Requirement rival{.key = std::string(*std::rbegin(labels)), .op = kExists};
  for (const std::string_view key : labels) {
    const api::Requirement differs{
        .key = std::string(key), .op = kNotIn, .values = {pod.meta.labels[std::string(key)]}};
    pod.spec.neighbour_rules.anti_affinity.push_back({.selector = api::LabelSelector{{rival, differs}},
                                                      .namespaces = {pod.meta.ns},
                                                      .topology_key = std::string(node_label)});
  }
}

}  // namespace berth::workload
