#include "controllers/profiles/drain.h"

#include <fmt/format.h>

#include <optional>
#include <set>
#include <utility>

#include "k8s/api/decode.h"
#include "k8s/runtime/eviction.h"
#include "k8s/runtime/waiting.h"
#include "model/workload/membership.h"

namespace berth::profiles {
namespace {

bool BelongsToItsNode(const api::Pod& pod) {
  return pod.meta.annotations.contains("kubernetes.io/config.mirror") ||
         (pod.meta.controller && pod.meta.controller->kind == "DaemonSet");
}

Result<std::vector<api::Pod>> DecodeMovablePods(const kube::Reply& reply) {
  if (!reply.ok()) return Fail("listing its pods: " + reply.Describe());
  api::JsonParser parser;
  const Result<api::Json> list = parser.Parse(reply.body);
  if (!list) return std::unexpected(list.error());
  std::vector<api::Pod> pods;
  for (const api::Json& item : (*list)["items"].Items()) {
    Result<api::Object> object = api::Decode({"v1", "Pod"}, item);
    if (!object) return std::unexpected(object.error());
    auto& pod = std::get<api::Pod>(*object);
    if (!pod.finished() && !BelongsToItsNode(pod)) pods.push_back(std::move(pod));
  }
  return pods;
}

// The path of the pod's controller, if that is of a kind whose annotations can make a gang of its pods.
std::string WorkloadPathOf(const api::Pod& pod) {
  const api::Owner owner = pod.meta.controller.value_or(api::Owner());
  if (owner.kind == "Job") return kube::Resource{"batch/v1", "jobs"}.Path(pod.meta.ns, owner.name);
  if (owner.kind == "StatefulSet") return kube::Resource{"apps/v1", "statefulsets"}.Path(pod.meta.ns, owner.name);
  if (owner.kind == "ReplicaSet") return kube::Resource{"apps/v1", "replicasets"}.Path(pod.meta.ns, owner.name);
  return "";
}

api::Meta DecodeWorkloadMeta(const kube::Reply& reply) {
  api::JsonParser parser;
  const Result<api::Json> object = parser.Parse(reply.body);
  return reply.ok() && object ? api::DecodeMeta((*object)["metadata"], "") : api::Meta();
}

live::Attempt EvictOne(const live::Services* services, api::Ref pod) {
  constexpr int kNotFound = 404;
  constexpr int kReplaced = 409;
  constexpr int kBudgetSpent = 429;
  kube::Request request = live::Evict(pod).To({"v1", "pods"}, pod);
  const kube::Reply reply = co_await services->writes.Send(live::Lane::kBackground, std::move(request));
  if (reply.ok() || reply.code == kNotFound || reply.code == kReplaced || reply.code == kBudgetSpent)
    co_return Result<>();
  co_return Fail(fmt::format("evicting pod {}: {}", pod.key(), reply.Describe()));
}

}  // namespace

live::Task<Result<Occupancy>> ReadOccupancy(const live::Services* services, std::string node) {
  kube::Request list{.path = "/api/v1/pods?fieldSelector=" + kube::Escape("spec.nodeName=" + node)};
  const kube::Reply listed = co_await services->writes.Send(live::Lane::kBackground, std::move(list));
  const Result<std::vector<api::Pod>> pods = DecodeMovablePods(listed);
  if (!pods) co_return std::unexpected(pods.error());

  Occupancy occupancy;
  StringMap<api::Meta> workloads = {{"", api::Meta()}};
  std::set<std::string> gangs;
  for (const api::Pod& pod : *pods) {
    occupancy.pods.push_back(pod.meta.ref());
    if (pod.meta.deleted) continue;
    occupancy.to_evict.push_back(pod.meta.ref());
    const std::string path = WorkloadPathOf(pod);
    if (!workloads.contains(path)) {
      kube::Request read{.path = path, .accept = kube::kMetadataOnly};
      const kube::Reply reply = co_await services->writes.Send(live::Lane::kBackground, std::move(read));
      if (reply.transient()) co_return Fail(reply.Describe());
      workloads[path] = DecodeWorkloadMeta(reply);
    }
    const workload::GangKey gang = workload::MembershipOf(pod, &workloads[path]).gang;
    if (gang.source != workload::GangKey::Source::kLonePod) gangs.insert(api::KeyOf(gang.ns, gang.name));
  }
  occupancy.gangs.assign(gangs.begin(), gangs.end());
  co_return occupancy;
}

live::Task<Result<>> Evict(const live::Services* services, std::vector<api::Ref> pods) {
  std::vector<live::Attempt> attempts;
  attempts.reserve(pods.size());
  for (api::Ref& pod : pods) attempts.push_back(EvictOne(services, std::move(pod)));
  return live::AllOrError(&services->loop, std::move(attempts));
}

}  // namespace berth::profiles
