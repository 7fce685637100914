#include "model/workload/offline.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <stdexcept>
#include <string>

namespace berth::workload {
namespace {

constexpr Instant kApplied{std::chrono::hours(1)};

constexpr std::string_view kClasses = R"(
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: 1, globalDefault: true}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: meek}, value: 9, preemptionPolicy: Never}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: vm}, overhead: {podFixed: {cpu: 1}},
 scheduling: {nodeSelector: {vm: "yes"}, tolerations: [{key: vm, operator: Exists}]}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: one},
 spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: c}}]}}}}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass,
 metadata: {name: fast, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}
)";

std::string PodDocument(const std::string& meta, const std::string& spec) {
  return "---\n{apiVersion: v1, kind: Pod, metadata: {" + meta + "}, spec: {" + spec + "}}\n";
}

api::Manifests WithClasses(const std::string& text) {
  Result<api::Manifests> manifests = api::ParseManifests(std::string(kClasses) + text);
  if (!manifests) throw std::runtime_error(manifests.error().message);
  return std::move(*manifests);
}

template <typename T>
T Named(const std::vector<api::Object>& objects, const std::string& name) {
  for (const api::Object& object : objects) {
    if (std::holds_alternative<T>(object) && api::MetaOf(object).name == name) return std::get<T>(object);
  }
  throw std::runtime_error("no object named " + name);
}

api::PodSpec Admitted(const std::string& spec) {
  return Named<api::Pod>(ApplyOffline(WithClasses(PodDocument("name: p", spec)), kApplied).objects, "p").spec;
}

TEST(Offline, ResolvesPriorities) {
  EXPECT_EQ(Admitted("").priority, 1);
  EXPECT_EQ(Admitted("priorityClassName: system-node-critical").priority, 2'000'001'000);
  EXPECT_TRUE(Admitted("priorityClassName: meek").never_preempts);
  EXPECT_EQ(Admitted("priorityClassName: gone, priority: 5").priority, 5);
  EXPECT_EQ(Admitted("priorityClassName: gone, nodeName: n1").priority, 0);
}

TEST(Offline, GivesNewContainersTheRequestsOfTheirNamespacesLimitRange) {
  const std::string containers = "containers: [{name: a}, {name: b, resources: {limits: {cpu: 1}}}]";
  const std::string text =
      "---\n{apiVersion: v1, kind: LimitRange, metadata: {name: l}, spec: {limits: [{type: Container, max: {cpu: "
      "4}}]}}\n" +
      PodDocument("name: new", containers) + PodDocument("name: stored, resourceVersion: '1'", containers) +
      PodDocument("name: other, namespace: other", containers);
  const std::vector<api::Object> objects = ApplyOffline(WithClasses(text), kApplied).objects;
  const api::PodSpec spec = Named<api::Pod>(objects, "new").spec;
  EXPECT_EQ(spec.containers.at(0).requests.at("cpu"), Quantity::Units(4));
  EXPECT_EQ(spec.containers.at(1).requests.at("cpu"), Quantity::Units(1));
  for (const char* name : {"stored", "other"}) {
    EXPECT_TRUE(Named<api::Pod>(objects, name).spec.containers.at(0).requests.empty()) << name;
  }
}

TEST(Offline, AppliesTheRuntimeClassAndDefaultTolerations) {
  const api::PodSpec spec = Admitted("runtimeClassName: vm");
  EXPECT_EQ(spec.overhead.at("cpu"), Quantity::Units(1));
  EXPECT_EQ(spec.node_rules.selector.at("vm"), "yes");
  EXPECT_TRUE(api::Tolerates(spec.node_rules.tolerations, {"vm", "", "NoSchedule"}));
  EXPECT_TRUE(api::Tolerates(spec.node_rules.tolerations, {"node.kubernetes.io/unreachable", "", "NoExecute"}));
  EXPECT_FALSE(api::Tolerates(spec.node_rules.tolerations, {"node.kubernetes.io/not-ready", "", "NoSchedule"}));
}

TEST(Offline, RejectsWhatAnApiServerWould) {
  for (const std::string spec :
       {"priorityClassName: gone", "runtimeClassName: gone", "nodeSelector: {vm: a}, runtimeClassName: vm"}) {
    const OfflineCluster cluster = ApplyOffline(WithClasses(PodDocument("name: p", spec)), kApplied);
    ASSERT_EQ(cluster.rejections.size(), 1U) << spec;
    EXPECT_THAT(cluster.rejections[0].cause, testing::HasSubstr(spec.substr(0, spec.find(':'))));
    EXPECT_THROW(Named<api::Pod>(cluster.objects, "p"), std::runtime_error);
  }
}

TEST(Offline, MakesClaimsWhateverTheOrder) {
  api::Manifests manifests = WithClasses(
      PodDocument("name: a", "resourceClaims: [{name: b-c, resourceClaimTemplateName: one}]") +
      PodDocument("name: a-b", R"(volumes: [{name: v, ephemeral: {volumeClaimTemplate: {spec: {}}}}], resourceClaims:
          [{name: c, resourceClaimTemplateName: one}, {name: d, resourceClaimTemplateName: gone}])"));
  for (int pass = 0; pass < 2; ++pass, std::ranges::reverse(manifests.objects)) {
    const std::vector<api::Object> objects = ApplyOffline(manifests, kApplied).objects;
    const auto pod = Named<api::Pod>(objects, "a-b");
    EXPECT_EQ(Named<api::Pod>(objects, "a").spec.claims[0].claim_name, "a-b-c");
    EXPECT_EQ(pod.spec.claims[0].claim_name, "a-b-c-2");
    EXPECT_EQ(pod.spec.claims[1].claim_name, "");
    const auto claim = Named<api::ResourceClaim>(objects, "a-b-c-2");
    EXPECT_EQ(claim.meta.controller, (api::Owner{"Pod", "a-b", pod.meta.uid}));
    EXPECT_EQ(claim.spec.requests.size(), 1U);
    const auto volume = Named<api::PersistentVolumeClaim>(objects, "a-b-v");
    EXPECT_EQ(volume.meta.controller, claim.meta.controller);
    EXPECT_EQ(volume.storage_class, "fast");
  }
}

TEST(Offline, MakesThePodsOfWorkloadsThatHaveNone) {
  const auto workload = [](const std::string& type, const std::string& meta, const std::string& spec) {
    return "---\n{" + type + ", metadata: {" + meta + "}, spec: {template: {metadata: {labels: {a: b}}}, " + spec +
           "}}\n";
  };
  const std::string job = "apiVersion: batch/v1, kind: Job";
  const std::string deployment = "apiVersion: apps/v1, kind: Deployment";
  const std::string text = workload(job, "name: a", "parallelism: 9, completions: 2") +
                           workload(deployment, "name: a", "") + workload(job, "name: held", "suspend: true") +
                           workload(job, "name: stored, resourceVersion: '1'", "") +
                           workload(deployment, "name: b", "replicas: 3") +
                           workload(deployment, "name: b", "replicas: 1") + workload(job, "name: begun", "") +
                           PodDocument("name: p, ownerReferences: [{kind: Job, name: begun, controller: true}]", "");
  const std::vector<api::Object> objects = ApplyOffline(WithClasses(text), kApplied).objects;
  std::vector<std::string> names;
  for (const api::Object& object : objects) {
    if (std::holds_alternative<api::Pod>(object)) names.push_back(api::MetaOf(object).name);
  }
  EXPECT_THAT(names, testing::ElementsAre("a-0", "a-0-2", "a-1", "b-0", "p"));
  EXPECT_EQ(Named<api::Pod>(objects, "a-1").meta.labels.at("job-name"), "a");
  const auto pod = Named<api::Pod>(objects, "b-0");
  EXPECT_EQ(pod.meta.labels.at("a"), "b");
  EXPECT_EQ(pod.meta.controller, (api::Owner{"ReplicaSet", "b", Named<api::Workload>(objects, "b").meta.uid}));
}

TEST(Offline, LeavesAStoredPodAloneAndKeepsTheLaterDuplicate) {
  const api::Manifests manifests =
      WithClasses(PodDocument("name: p", "") +
                  PodDocument("name: p, uid: u, resourceVersion: '7', creationTimestamp: 2025-01-01T00:00:00Z",
                              "priority: 3, runtimeClassName: vm"));
  const auto& stored = std::get<api::Pod>(manifests.objects.back());
  const auto pod = Named<api::Pod>(ApplyOffline(manifests, kApplied).objects, "p");
  EXPECT_EQ(pod.spec, stored.spec);
  EXPECT_EQ(pod.meta.uid, "u");
  EXPECT_EQ(pod.meta.created, stored.meta.created);
}

}  // namespace
}  // namespace berth::workload
