#include "core/ledger/rejections.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "model/workload/requests.h"

namespace berth::core {
namespace {

// How long after a pause the next rejection still counts as a repeat.
constexpr Duration kRejectionMemory = std::chrono::minutes(30);

bool IsMisaligned(const api::Pod& pod) {
  return pod.failure_reason == "TopologyAffinityError" || pod.failure_reason == "SMTAlignmentError";
}

}  // namespace

bool RejectedByKubelet(const api::Pod& pod) {
  constexpr auto kReasons = std::to_array<std::string_view>(
      {"AppArmor", "InvalidNodeInfo", "NodeAffinity", "NodeName", "NodePorts", "PodFeatureUnsupported",
       "PodLevelResourcesNotSupported", "PodOSNotSupported", "PodOSSelectorNodeLabelDoesNotMatch",
       "SupplementalGroupsPolicyNotSupported", "SysctlForbidden", "TaintToleration", "UnexpectedAdmissionError",
       "UnknownReason", "VolumeAttachmentLimitExceeded"});
  const std::string& reason = pod.failure_reason;
  return !reason.empty() && !pod.spec.node_name.empty() &&
         (IsMisaligned(pod) || reason.starts_with("OutOf") || std::ranges::count(kReasons, reason) > 0);
}

Instant Rejections::Pause::end() const { return rejected + std::chrono::minutes(1 << std::min(rejections - 1, 4)); }

void Rejections::Note(const api::Pod& pod, Instant bound_at, ResourceNames& names) {
  // The object has no time of failure, but a kubelet rejects a pod as it gives it its start time.
  const Instant at = std::max(pod.started.value_or(bound_at), pod.meta.created);
  Likeness like{.requests = names.Intern(workload::EffectiveRequests(pod.spec)),
                .numa = NumaAskOf(pod.spec, names),
                .ns = IsMisaligned(pod) ? "" : pod.meta.ns};
  std::vector<Pause>& pauses = nodes_[pod.spec.node_name];
  auto pause = std::ranges::find(pauses, like, &Pause::of);
  if (pause == pauses.end()) {
    pause = pauses.insert(pause, {.of = std::move(like)});
  } else if (at <= pause->rejected) {
    return;
  }
  // Pods that were bound together and rejected together are one mistake.
  if (!std::exchange(pause->in_force, true)) ++pause->rejections;
  pause->rejected = at;
}

const Rejections::Likeness* Rejections::Against(const Pod& pod, const Node& node) const {
  const std::vector<Pause>* pauses = Find(nodes_, node.name());
  if (pauses == nullptr) return nullptr;
  const auto pause = std::ranges::find_if(*pauses, [&](const Pause& each) {
    return each.in_force && each.of.requests == pod.shape->key.requests && each.of.numa == pod.shape->key.numa &&
           (each.of.ns.empty() || each.of.ns == pod.object.meta.ns);
  });
  return pause != pauses->end() ? &pause->of : nullptr;
}

std::vector<std::string> Rejections::Settle(Instant now) {
  std::vector<std::string> lapsed;
  for (auto& [node, pauses] : nodes_) {
    for (Pause& pause : pauses) {
      // A kubelet's clock may be ahead.
      pause.rejected = std::min(pause.rejected, now);
      if (pause.end() <= now && std::exchange(pause.in_force, false)) lapsed.push_back(node);
    }
    std::erase_if(pauses, [&](const Pause& each) { return each.end() + kRejectionMemory <= now; });
  }
  std::erase_if(nodes_, [](const auto& entry) { return entry.second.empty(); });
  return lapsed;
}

std::optional<Instant> Rejections::next_expiry() const {
  std::optional<Instant> next;
  for (const auto& [node, pauses] : nodes_) {
    for (const Pause& pause : pauses) {
      if (pause.in_force) next = std::min(next.value_or(pause.end()), pause.end());
    }
  }
  return next;
}

}  // namespace berth::core
