#include "scheduler/pod_steps.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "k8s/api/encode.h"
#include "k8s/runtime/eviction.h"
#include "model/workload/started.h"

namespace berth::scheduler {
namespace {

Write SetExtendedClaimStatus(const api::Pod& pod, std::string_view status) {
  return {.subresource = "status",
          .body = fmt::format(R"({{"metadata":{{{}}},"status":{{"extendedResourceClaimStatus":{}}}}})", Guard(pod.meta),
                              status)};
}

}  // namespace

Result<> CheckBindable(const api::Pod* pod, std::string_view node) {
  if (pod != nullptr && pod->spec.node_name == node) return {};
  if (pod == nullptr || pod->meta.deleted) return Fail("it was deleted");
  if (pod->finished()) return Fail("it has ended");
  if (!pod->spec.node_name.empty()) return Fail("something else bound it to node " + pod->spec.node_name);
  return {};
}

Step BindPod(const api::Pod* pod, std::string_view node) {
  if (const Result<> bindable = CheckBindable(pod, node); !bindable) return std::unexpected(bindable.error());
  if (pod->spec.node_name == node) return std::nullopt;
  return Write{.method = kube::Method::kPost,
               .subresource = "binding",
               .body = fmt::format(R"({{"apiVersion":"v1","kind":"Binding","metadata":{{"name":{},"uid":{}}},)"
                                   R"("target":{{"kind":"Node","name":{}}}}})",
                                   api::Quote(pod->meta.name), api::Quote(pod->meta.uid), api::Quote(node)),
               .last = true};
}

Step EvictPod(const api::Pod* pod, const core::Eviction& eviction) {
  if (pod == nullptr || pod->meta.deleted || pod->finished()) return std::nullopt;
  if (eviction.reason != core::kCollisionReason) return live::Evict(pod->meta.ref());
  if (workload::MayHaveStarted(*pod)) return Fail("it has started meanwhile");
  return live::Evict(pod->meta.ref(), pod->meta.resource_version);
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
