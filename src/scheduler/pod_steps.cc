#include "scheduler/pod_steps.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>

#include "k8s/api/encode.h"
#include "k8s/runtime/eviction.h"
#include "model/workload/gates.h"
#include "model/workload/standing.h"
#include "model/workload/started.h"

namespace berth::scheduler {
namespace {

Write SetExtendedClaimStatus(const api::Pod& pod, std::string_view status) {
  return {.subresource = "status",
          .body = fmt::format(R"({{"metadata":{{{}}},"status":{{"extendedResourceClaimStatus":{}}}}})", Guard(pod.meta),
                              status)};
}

std::string DeleteOptions(const api::Pod& pod, const core::Eviction& eviction) {
  std::string options = fmt::format(R"("preconditions":{{"uid":{}}})", api::Quote(pod.meta.uid));
  if (!eviction.grace) return options;
  // No grace at all would remove the object before the kubelet has stopped the pod.
  const int64_t seconds = std::max<int64_t>(1, std::chrono::ceil<std::chrono::seconds>(*eviction.grace).count());
  return fmt::format(R"({},"gracePeriodSeconds":{})", options, seconds);
}

}  // namespace

Result<> CheckBindable(const api::Pod* pod, std::string_view node) {
  if (pod != nullptr && pod->spec.node_name == node) return {};
  if (pod == nullptr || pod->meta.deleted) return Fail("it was deleted");
  if (pod->finished()) return Fail("it has ended");
  if (!pod->spec.node_name.empty()) return Fail("something else bound it to node " + pod->spec.node_name);
  return {};
}

Write LiftQueueGate(const api::Pod& pod) {
  return {.body = fmt::format(R"({{"metadata":{{{}}},"spec":{{"schedulingGates":null}}}})", Guard(pod.meta))};
}

Step BindPod(const api::Pod* pod, std::string_view node) {
  if (const Result<> bindable = CheckBindable(pod, node); !bindable) return std::unexpected(bindable.error());
  if (pod->spec.node_name == node) return std::nullopt;
  if (workload::HasOnlyQueueGate(*pod)) return LiftQueueGate(*pod);
  return Write{.method = kube::Method::kPost,
               .subresource = "binding",
               .body = fmt::format(R"({{"apiVersion":"v1","kind":"Binding","metadata":{{"name":{},"uid":{},)"
                                   R"("annotations":{{"{}":"{}"}}}},)"
                                   R"("target":{{"kind":"Node","name":{}}}}})",
                                   api::Quote(pod->meta.name), api::Quote(pod->meta.uid), workload::kStartedUnder,
                                   workload::kRulesVersion, api::Quote(node)),
               .last = true};
}

Step EvictPod(const api::Pod* pod, const core::Eviction& eviction) {
  if (pod == nullptr || pod->finished() || (pod->meta.deleted && !eviction.grace)) return std::nullopt;
  if (eviction.only_if_unstarted) {
    if (workload::MayHaveStarted(*pod)) return Fail("it has started meanwhile");
    return live::Evict(pod->meta.ref(), pod->meta.resource_version);
  }
  if (eviction.forced || pod->meta.deleted)
    return Write{.method = kube::Method::kDelete, .body = "{" + DeleteOptions(*pod, eviction) + "}", .last = true};
  Write write = live::Evict(pod->meta.ref());
  if (eviction.grace) {
    write.body =
        fmt::format(R"({{"apiVersion":"policy/v1","kind":"Eviction","metadata":{{"name":{}}},"deleteOptions":{{{}}}}})",
                    api::Quote(pod->meta.name), DeleteOptions(*pod, eviction));
  }
  return write;
}

Step MarkDisrupted(const api::Pod* pod, const core::Eviction& eviction, Instant now) {
  if (pod == nullptr || pod->finished() || pod->meta.deleted) return std::nullopt;
  return Write{.subresource = "status",
               .content_type = "application/strategic-merge-patch+json",
               .body = fmt::format(
                   R"({{"metadata":{{"uid":{}}},"status":{{"conditions":[{{"type":"DisruptionTarget","status":"True",)"
                   R"("reason":"PreemptionByScheduler","message":{},"lastTransitionTime":"{}"}}]}}}})",
                   api::Quote(pod->meta.uid), api::Quote(eviction.message),
                   FormatTime(std::chrono::floor<std::chrono::seconds>(now))),
               .last = true};
}

Step NameExtendedClaim(const api::Pod* pod, const core::ClaimUse& use) {
  if (pod == nullptr) return Fail("it was deleted");
  if (pod->extended_claim == use.claim.name) return std::nullopt;
  std::vector<std::string> mappings;
  for (const workload::ExtendedClaim::Mapping& mapping : use.create->mappings) {
    mappings.push_back(fmt::format(R"({{"containerName":{},"resourceName":{},"requestName":{}}})",
                                   api::Quote(mapping.container), api::Quote(mapping.resource),
                                   api::Quote(mapping.request)));
  }
  return SetExtendedClaimStatus(*pod, fmt::format(R"({{"resourceClaimName":{},"requestMappings":[{}]}})",
                                                  api::Quote(use.claim.name), fmt::join(mappings, ",")));
}

Step ForgetExtendedClaim(const api::Pod* pod, std::string_view claim) {
  if (pod == nullptr || pod->extended_claim != claim || !pod->spec.node_name.empty()) return std::nullopt;
  return SetExtendedClaimStatus(*pod, "null");
}

}  // namespace berth::scheduler
