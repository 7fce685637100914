#include <string>
#include <utility>

#include "k8s/api/decode.h"

namespace berth::api {
namespace {

std::string DecodeIntOrPercentage(Json json) {
  if (!json) return {};
  if (!json.is_string()) return std::to_string(DecodeCount(json));
  const std::string_view text = json.View();
  if (text.size() < 2 || text.back() != '%' || text.find_first_not_of("0123456789") != text.size() - 1) {
    json.Doubt("expected an integer, or a percentage such as \"25%\"");
  }
  return std::string(text);
}

bool BudgetStatusIsCurrent(Json budget) {
  const Json status = budget["status"];
  if (!status["disruptionsAllowed"]) return false;
  // `kubectl create --dry-run` prints a status of zeros that no controller wrote.
  if (!status["observedGeneration"] && status["expectedPods"].Int(-1) == 0) return false;
  return status["observedGeneration"].Int() >= budget["metadata"]["generation"].Int();
}

}  // namespace

Node DecodeNode(Json json, Meta meta) {
  Node node{.meta = std::move(meta),
            .unschedulable = json["spec"]["unschedulable"].Bool(),
            .taints = DecodeEach(json["spec"]["taints"], DecodeTaint),
            .allocatable = DecodeResourceList(json["status"]["allocatable"]),
            .declared_features = json["status"]["declaredFeatures"].Strings()};
  if (node.allocatable.empty()) node.allocatable = DecodeResourceList(json["status"]["capacity"]);
  return node;
}

Namespace DecodeNamespace(Json /*json*/, Meta meta) {
  meta.labels["kubernetes.io/metadata.name"] = meta.name;
  return {.meta = std::move(meta)};
}

PriorityClass DecodePriorityClass(Json json, Meta meta) {
  return {.meta = std::move(meta),
          .value = DecodeInt32(json["value"]),
          .global_default = json["globalDefault"].Bool(),
          .never_preempts = DecodeChoice(json["preemptionPolicy"], "", {"PreemptLowerPriority", "Never"}) == "Never"};
}

RuntimeClass DecodeRuntimeClass(Json json, Meta meta) {
  return {.meta = std::move(meta),
          .overhead = DecodeResourceList(json["overhead"]["podFixed"]),
          .node_selector = DecodeLabels(json["scheduling"]["nodeSelector"]),
          .tolerations = DecodeEach(json["scheduling"]["tolerations"], DecodeToleration)};
}

DisruptionBudget DecodeDisruptionBudget(Json json, Meta meta) {
  const Json spec = json["spec"];
  DisruptionBudget budget{.meta = std::move(meta),
                          .selector = DecodeLabelSelector(spec["selector"]),
                          .min_available = DecodeIntOrPercentage(spec["minAvailable"]),
                          .max_unavailable = DecodeIntOrPercentage(spec["maxUnavailable"])};
  if (BudgetStatusIsCurrent(json)) budget.disruptions_allowed = DecodeCount(json["status"]["disruptionsAllowed"]);
  json["status"]["disruptedPods"].ForEachField(
      [&](std::string_view pod, Json /*since*/) { budget.disrupted_pods.emplace_back(pod); });
  return budget;
}

}  // namespace berth::api
