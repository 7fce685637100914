#include "scheduler/shadow.h"

#include <fmt/format.h>

#include "base/log.h"
#include "k8s/runtime/metrics.h"

namespace berth::scheduler {
namespace {

constexpr live::Metric kShadowDecisions = {"berth_shadow_decisions_total",
                                           "Pods that berth would have bound or evicted."};
constexpr live::Metric kShadowComparisons = {
    "berth_shadow_comparisons_total",
    "Pods that another scheduler bound after berth had decided, by berth's decision."};

std::string DescribeDevices(const core::Binding& binding) {
  std::vector<std::string_view> names;
  for (const core::ClaimUse& use : binding.claims) {
    for (const auto& result : use.allocation->results) names.emplace_back(result.device);
  }
  return names.empty() ? "" : fmt::format(" with {}", fmt::join(names, ", "));
}

}  // namespace

void Shadow::Put(const api::Object& object) {
  const auto* pod = std::get_if<api::Pod>(&object);
  if (pod == nullptr || pod->spec.node_name.empty()) return;
  const auto entry = verdicts_.extract(pod->meta.key());
  if (!entry || entry.mapped().uid != pod->meta.uid) return;
  const Verdict& verdict = entry.mapped();
  const std::string& node = pod->spec.node_name;
  live::Count(kShadowComparisons, {{"outcome", verdict.node == node   ? "same_node"
                                               : verdict.node.empty() ? "would_wait"
                                                                      : "other_node"}});
  if (verdict.node == node) return;
  LogInfo(fmt::format("pod {} was bound to {}; berth would have {}", entry.key(), node,
                      verdict.node.empty() ? "kept it waiting: " + verdict.cause : "chosen " + verdict.node));
}

void Shadow::Erase(const api::Object& object) {
  if (std::holds_alternative<api::Pod>(object)) verdicts_.erase(api::MetaOf(object).key());
}

void Shadow::Add(const core::Effects& effects) {
  for (const core::Collision& each : effects.collisions) LogWarning("would report: " + each.message);
  for (const core::EvictionPlan& plan : effects.evictions) {
    for (const core::Eviction& each : plan.evictions) {
      live::Count(kShadowDecisions, {{"decision", "evict"}});
      LogInfo(fmt::format("would evict pod {}: {}: {}", each.pod.key(), each.reason, each.message));
    }
  }
  for (const core::Start& start : effects.starts) {
    for (const core::Binding& binding : start.bindings) {
      live::Count(kShadowDecisions, {{"decision", "bind"}});
      LogInfo(fmt::format("would bind pod {} to {}{}", binding.pod.key(), binding.node, DescribeDevices(binding)));
      verdicts_[binding.pod.key()] = {.uid = binding.pod.uid, .node = binding.node};
    }
  }
}

void Shadow::Add(const core::Report& report) {
  for (const core::PodWait& wait : report.waits) {
    Verdict& verdict = verdicts_[wait.pod.key()];
    if (verdict.uid == wait.pod.uid && verdict.cause == wait.message) continue;
    verdict = {.uid = wait.pod.uid, .cause = wait.message};
    LogInfo(fmt::format("would keep pod {} waiting: {}: {}", wait.pod.key(), wait.reason, wait.message));
  }
}

}  // namespace berth::scheduler
