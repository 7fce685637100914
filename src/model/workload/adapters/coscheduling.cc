// The Coscheduling plugin of kubernetes-sigs/scheduler-plugins: its PodGroup, and its older labels.

#include <algorithm>
#include <utility>

#include "k8s/api/decode.h"
#include "model/workload/adapters/adapter.h"
#include "model/workload/annotations.h"

namespace berth::workload {
namespace {

api::Object DecodeCoscheduling(api::Json json, api::Meta meta, api::Type type) {
  return api::PodGroup{.meta = std::move(meta),
                       .spec = {.min_member = api::DecodeCount(json["spec"]["minMember"]),
                                .min_resources = api::DecodeResourceList(json["spec"]["minResources"])},
                       .status = api::DecodePodGroupStatus(json["status"]),
                       .api_version = type.api_version};
}

api::PodGroupStatus CoschedulingStatus(const api::PodGroup& group, api::PodGroupStatus status) {
  status.conditions.clear();
  if (status.phase == "Inqueue") status.phase = "Scheduling";
  if (status.phase == "Completed") {
    status.phase = status.failed > 0 && status.succeeded < std::max(group.spec.min_member, 1) ? "Failed" : "Finished";
  }
  return status;
}

}  // namespace

Adapter CoschedulingAdapter() {
  return {.kind = "PodGroup",
          .plural = "podgroups",
          .versions = {"scheduling.x-k8s.io/v1alpha1"},
          .decode = DecodeCoscheduling,
          .group_of = [](const api::Pod& pod) { return Setting(pod.meta, "scheduling.x-k8s.io/pod-group"); },
          .translate = CoschedulingStatus,
          .gang_key = "pod-group.scheduling.sigs.k8s.io/name",
          .minimum_key = "pod-group.scheduling.sigs.k8s.io/min-available"};
}

}  // namespace berth::workload
