#include "k8s/api/manifest.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "k8s/api/encode.h"

namespace berth::api {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;
using Op = Requirement::Operator;

Manifests ManifestsOf(const std::string& text) {
  Result<Manifests> read = ParseManifests(text, "f");
  if (!read) throw std::runtime_error(read.error().message);
  return std::move(*read);
}

// Three lines, so that `body` starts on the fourth.
std::string Yaml(const std::string& api_version, const std::string& kind, const std::string& body,
                 const std::string& meta = "") {
  return "apiVersion: " + api_version + "\nkind: " + kind + "\nmetadata: {name: x, " + meta + "}\n" + body;
}

template <typename T>
T ObjectOf(const std::string& text) {
  return std::get<T>(ManifestsOf(text).objects.at(0));
}

Pod PodOf(const std::string& body, const std::string& meta = "") {
  return ObjectOf<Pod>(Yaml("v1", "Pod", body, meta));
}
std::string QueueYaml(const std::string& body, const std::string& meta = "") {
  return Yaml("scheduling.volcano.sh/v1beta1", "Queue", body, meta);
}
std::string ClaimYaml(const std::string& body, const std::string& version = "v1") {
  return Yaml("resource.k8s.io/" + version, "ResourceClaim", body);
}
Quantity Amount(std::string_view text) { return *Quantity::Parse(text); }

TEST(Manifest, NamesTheLineObjectFieldAndCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"- a", "f:1: expected a Kubernetes object"},
      {"apiVersion: v1\nmetadata: {name: x}", "f:1: x: kind: is required"},
      {"apiVersion: v1\nkind: Pod\nmetdata: {name: x}", R"(f:1: Pod: metadata: is required; is "metdata" misspelt?)"},
      {Yaml("v1", "Node", "spec: {taints: [{efect: NoSchedule}]}"), R"(effect: is required; is "efect" misspelt?)"},
      {"kind: Pod", "f:1: Pod: apiVersion: is required"},
      {"apiVersion: v1\nkind: Pod\nmetadata: {}", "f:3: Pod: metadata.name: is required"},
      {Yaml("v2", "Pod", ""), "f:1: Pod x: apiVersion: berth reads this kind as v1, not v2"},
      {ClaimYaml("", "v1alpha2"), "not resource.k8s.io/v1alpha2"},
      {Yaml("v1", "pod", ""), R"(f:2: pod x: kind: unknown kind; did you mean "Pod"?)"},
      {Yaml("v1", "Pod", "spec:\n  containers: {}", "namespace: a"), "f:5: Pod a/x: spec.containers: expected a list"},
      {Yaml("v1", "Node", "", "labels: {a: yes}"), "metadata.labels.a: expected a string, found the boolean true"},
      {Yaml("v1", "Node", "status:\n  capacity:\n    memory: 8GB"), "f:6: Node x: status.capacity.memory: "},
      {Yaml("v1", "Pod", "spec:\n  overhead:\n    a.io/b: -1"),
       "f:6: Pod x: spec.overhead.a.io/b: must not be negative"},
      {Yaml("v1", "Pod", "spec:\n  nodeselector: {}"),
       R"(f:5: Pod x: spec.nodeselector: unknown field; did you mean "nodeSelector"?)"},
      {Yaml("v1", "Pod", "spec:\n  containers:\n  - resources:\n      limts: {}"),
       "f:7: Pod x: spec.containers[0].resources.limts"},
      {Yaml("v1", "Pod", "spec: {tolerations: [{operator: exists}]}"), R"("exists" is not one of)"},
      {Yaml("v1", "Pod", "spec:\n  \u00a0\u00a0\u00a0nodeName: a"), "not ASCII"},
      {Yaml("v1", "\uff30\uff4f\uff44", ""), "kind: has characters"},
      {Yaml("apps/v1", "Deployment", "spec: {template: {spec: {afinity: {}}}}"),
       "Deployment x: spec.template.spec.afinity"},
      {Yaml("apps/v1", "Deployment", "spec: {template: {}, replicas: 2000000000}"), "more than 150000 pods"},
      {QueueYaml("spec: {guarantee: {cpu: 1, resource: {}}}"), "spec.guarantee.cpu: amounts belong under"},
      {QueueYaml("spec: {capability: {cpu: lots}}"), "f:4: Queue x: spec.capability.cpu: "},
      {ClaimYaml("spec: {devices: {requests: [{deviceClassName: c}]}}"), "belongs under exactly"},
      {"kind: List\nitems:\n- apiVersion: v1\n  kind: Node\n  metadata: {name: x}\n  spec: 1",
       "f:6: Node x: spec: expected"},
  };
  for (const auto& [text, error] : cases) {
    const Result<Manifests> read = ParseManifests(text, "f");
    EXPECT_THAT(read ? "no error" : read.error().message, HasSubstr(error));
  }
}

TEST(Manifest, FlattensListsAndDefaultsNamespaces) {
  const Result<Manifests> read = ParseManifests(R"(
kind: List
items:
- {apiVersion: v1, kind: PodList, items: [{metadata: {name: a}}, {metadata: {generateName: b-, namespace: own}}]}
- {apiVersion: v1, kind: Node, metadata: {name: c, namespace: ignored}, future: 1}
- {apiVersion: v1, kind: ConfigMap}
- {apiVersion: batch.volcano.sh/v1alpha1, kind: Job, metadata: {name: d}}
)",
                                                "f", "team");
  ASSERT_TRUE(read) << read.error().message;
  std::vector<std::string> keys;
  for (const Object& object : read->objects) keys.push_back(MetaOf(object).key());
  EXPECT_THAT(keys, ElementsAre("team/a", "own/b-1", "c"));
  EXPECT_THAT(read->warnings, ElementsAre(HasSubstr("f:7: Job d: its pods are not planned")));
}

TEST(Manifest, WarnsOfAnEmptyFile) {
  EXPECT_THAT(ManifestsOf("# nothing\n").warnings, ElementsAre("f: the file has no document"));
}

TEST(Manifest, OnlyWarnsAboutAnObjectThatAClusterHolds) {
  const Manifests read = ManifestsOf(Yaml("v1", "Pod", "spec: {nodeNames: [a]}", "resourceVersion: '1'"));
  EXPECT_EQ(read.objects.size(), 1U);
  EXPECT_THAT(read.warnings, ElementsAre(HasSubstr("spec.nodeNames")));
}

TEST(Decode, ReadsMetadataAloneAsAWorkload) {
  JsonParser parser;
  const Json json = *parser.Parse(R"({"kind": "PartialObjectMetadata", "metadata": {"name": "a", "annotations":
      {"k": "v", "kubectl.kubernetes.io/last-applied-configuration": "{}"},
      "ownerReferences": [{"name": "other"}, {"kind": "Deployment", "name": "d", "uid": "u", "controller": true}]}})");
  const auto workload = std::get<Workload>(*Decode({"apps/v1", "ReplicaSet"}, json));
  EXPECT_EQ(workload.kind, "ReplicaSet");
  EXPECT_THAT(workload.meta.annotations, ElementsAre(Pair("k", "v")));
  EXPECT_EQ(workload.meta.controller, (Owner{"Deployment", "d", "u"}));
  EXPECT_EQ(std::get<Workload>(*Blank({"batch/v1", "Job"})).kind, "Job");
  EXPECT_FALSE(Blank({"v1", "Secret"}));
  EXPECT_EQ(Decode({"v1", "Node"}, *parser.Parse(R"({"metadata": {"name": "n"}, "spec": []})")).error().message,
            "Node n: spec: expected a mapping, found a list");
}

TEST(Decode, DefaultsRequestsAndPorts) {
  const PodSpec spec = PodOf(R"(spec:
  hostNetwork: true
  resources: {limits: {cpu: 9, memory: 1Gi}}
  initContainers:
  - {name: init, ports: [{containerPort: 1}]}
  - {name: side, restartPolicy: Always, ports: [{containerPort: 2, protocol: UDP}]}
  containers: [{name: main, resources: {requests: {cpu: 1}, limits: {cpu: 2, a.io/gpu: 1}}}])")
                           .spec;
  EXPECT_EQ(spec.containers.at(1).role, Container::Role::kSidecar);
  EXPECT_THAT(spec.containers.at(2).requests, ElementsAre(Pair("a.io/gpu", Amount("1")), Pair("cpu", Amount("1"))));
  EXPECT_THAT(spec.pod_requests, ElementsAre(Pair("memory", Amount("1Gi"))));
  EXPECT_THAT(spec.neighbour_rules.host_ports, ElementsAre(HostPort{"0.0.0.0", "UDP", 2}));
}

TEST(Decode, JoinsAPodWithItsStatus) {
  const std::string body = R"(spec:
  containers: [{name: main, resources: {requests: {cpu: 1, memory: 8}}}]
  resourceClaims: [{name: a, resourceClaimTemplateName: t}, {name: b, resourceClaimTemplateName: t}]
  volumes: [{name: v, ephemeral: {}}, {name: w, rbd: {image: i}}, {name: e, emptyDir: {}}]
status:
  resourceClaimStatuses: [{name: a, resourceClaimName: made}, {name: b}]
  containerStatuses: [{name: main, resources: {requests: {cpu: 2, memory: 4}}}]
)";
  const PodSpec spec = PodOf(body).spec;
  EXPECT_THAT(spec.containers[0].requests, ElementsAre(Pair("cpu", Amount("2")), Pair("memory", Amount("8"))));
  EXPECT_THAT(spec.claims, ElementsAre(PodClaim{"a", "t", "made", false}, PodClaim{"b", "t", "", true}));
  EXPECT_THAT(spec.volumes, ElementsAre(PodVolume{PodVolume::Source::kEphemeralClaim, "x-v"},
                                        PodVolume{PodVolume::Source::kInlineDisk, "rbd/i", "rbd"}));
  const Pod stuck = PodOf(body + "  conditions: [{type: PodResizePending, reason: Infeasible}]");
  EXPECT_EQ(stuck.spec.containers[0].requests.at("memory"), Amount("4"));
}

TEST(Decode, MergesLabelKeysOnce) {
  const NeighbourRules rules = PodOf(R"(spec:
  affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
    {topologyKey: z, labelSelector: {matchLabels: {a: b}}, matchLabelKeys: [a, none], mismatchLabelKeys: [c]}]}}
  topologySpreadConstraints: [{topologyKey: z, matchLabelKeys: [a]}])",
                                     "labels: {a: b, c: d}")
                                   .spec.neighbour_rules;
  EXPECT_THAT(rules.anti_affinity.at(0).selector->requirements,
              ElementsAre(Requirement{"a", Op::kIn, {"b"}}, Requirement{"c", Op::kNotIn, {"d"}}));
  EXPECT_THAT(rules.anti_affinity.at(0).namespaces, ElementsAre("default"));
  EXPECT_FALSE(rules.spread.at(0).selector);
}

TEST(Decode, NamesEveryHardConstraintThatItDoesNotUnderstand) {
  const std::string required = "requiredDuringSchedulingIgnoredDuringExecution";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"affinity: {rackAffinity: {}}", "spec.affinity.rackAffinity: {}"},
      {"affinity: {nodeAffinity: {requiredDuringSchedulingRequiredDuringExecution: {}}}", "RequiredDuringExecution"},
      {"affinity: {nodeAffinity: {" + required + ": {nodeSelectorTerms: [{matchCEL: [a]}]}}}", "matchCEL"},
      {"affinity: {nodeAffinity: {" + required + ": {nodeSelectorTerms: [{matchExpressions: [{operator: Like}]}]}}}",
       R"(operator: "Like")"},
      {"affinity: {podAffinity: {" + required +
           ": [{topologyKey: z, labelSelector: {matchExpressions: [{operator: Gt}]}}]}}",
       R"(operator: "Gt")"},
      {"topologySpreadConstraints: [{topologyKey: z, whenUnsatisfiable: Evict}]", R"(whenUnsatisfiable: "Evict")"},
      {"topologySpreadConstraints: [{topologyKey: z, ratio: 2}]", "ratio: 2"},
      {"workloadRef: {name: w}", R"(spec.workloadRef: {"name":"w"})"},
      {"schedulingGroup: {other: g}", "spec.schedulingGroup"},
      {"resourceClaims: [{name: a, source: {}}]", "spec.resourceClaims"},
  };
  for (const auto& [field, named] : cases) {
    EXPECT_THAT(PodOf("spec: {" + field + "}").spec.unsupported, ElementsAre(HasSubstr(named)));
  }
  const std::string soft =
      "spec: {topologySpreadConstraints: [{topologyKey: z, whenUnsatisfiable: ScheduleAnyway, ratio: 2}]}";
  EXPECT_THAT(PodOf(soft).spec.unsupported, IsEmpty());
}

TEST(Decode, MergesBothSpellingsOfAQuota) {
  const auto spec = [](const std::string& text) {
    return ObjectOf<Queue>(QueueYaml(text, "resourceVersion: '1'")).spec;
  };
  const QueueSpec good =
      spec("spec: {capability: {deviceclass/g: '2'}, dra: {capability: {g: {count: 2, capacity: {m: 1Gi}}}}}");
  EXPECT_THAT(good.capability, ElementsAre(Pair("deviceclass/g", Amount("2")), Pair("m.deviceclass/g", Amount("1Gi"))));
  EXPECT_EQ(good.problem, "");
  EXPECT_EQ(spec("spec: {deserved: {deviceclass/g: 1}, dra: {deserved: {g: {count: 2}}}}").problem,
            "spec.dra.deserved.g.count: 2 conflicts with 1 in spec.deserved.deviceclass/g");
  EXPECT_EQ(spec("spec: {guarantee: {resource: {cpu: -1}}}").problem,
            "spec.guarantee.resource.cpu: must not be negative");
  EXPECT_THAT(spec("spec: {capability: {cpu: 1e1.5}}").problem, HasSubstr("spec.capability.cpu: "));
}

TEST(Decode, ReadsAGuaranteeWithOrWithoutTheResourceLevel) {
  for (const std::string amounts : {"{cpu: 2, deviceclass/g: 4}", "{resource: {cpu: 2, deviceclass/g: 4}}"}) {
    const QueueSpec spec = ObjectOf<Queue>(QueueYaml("spec: {guarantee: " + amounts + "}")).spec;
    EXPECT_THAT(spec.guarantee, ElementsAre(Pair("cpu", Amount("2")), Pair("deviceclass/g", Amount("4")))) << amounts;
    EXPECT_EQ(spec.problem, "");
  }
  EXPECT_EQ(ObjectOf<Queue>(QueueYaml("spec: {guarantee: {cpu: -1}}", "resourceVersion: '1'")).spec.problem,
            "spec.guarantee.cpu: must not be negative");
}

TEST(Decode, ATolerationComparesIntegers) {
  const auto tolerates = [](const std::string& op, const std::string& bound, const std::string& value) {
    const Pod pod = PodOf("spec: {tolerations: [{key: sla, operator: " + op + ", value: '" + bound + "'}]}");
    EXPECT_THAT(pod.spec.unsupported, IsEmpty());
    return Tolerates(pod.spec.node_rules.tolerations, {.key = "sla", .value = value, .effect = "NoSchedule"});
  };
  EXPECT_TRUE(tolerates("Gt", "900", "1000"));
  EXPECT_FALSE(tolerates("Lt", "900", "1000"));
  EXPECT_TRUE(tolerates("Lt", "0", "-1"));
  EXPECT_FALSE(tolerates("Gt", "0", "-1"));
  for (const char* other : {"5", "", "high", "07", "+7", "-0", "7.0", "9223372036854775808"}) {
    for (const char* op : {"Gt", "Lt"}) {
      EXPECT_FALSE(tolerates(op, "5", other) || tolerates(op, other, "5")) << op << " " << other;
    }
  }
}

TEST(Decode, ReadsAReservationOrSaysWhatIsWrong) {
  const auto text = [](const std::string& spec) {
    return "{apiVersion: berth.dev/v1alpha1, kind: Reservation, metadata: {name: r}, spec: {" + spec + "}}";
  };
  const std::string hour = "start: '2030-01-01T10:00:00Z', end: '2030-01-01T11:00:00Z', ";
  const auto booked =
      ObjectOf<Reservation>("---\n" + text(hour + "nodeSelector: {matchLabels: {rack: a}}, nodes: 2, queues: [q]"));
  EXPECT_EQ(booked.end - booked.start, std::chrono::hours(1));
  EXPECT_EQ(booked.nodes, 2);
  EXPECT_THAT(booked.queues, ElementsAre("q"));
  EXPECT_FALSE(Matches(booked.node_selector, {{"rack", "b"}}));
  const auto expression = [&](const std::string& fields) {
    return hour + "nodeSelector: {matchLabels: {a.b/C_d: ''}, matchExpressions: [{" + fields + "}]}";
  };
  const std::pair<std::string, std::string> mistakes[] = {
      {hour + "nodes: 1", "spec.nodeSelector: is required"},
      {hour + "nodeSelector: {rack: a}", "spec.nodeSelector.rack: unknown field; labels go under matchLabels"},
      {hour + "nodeSelector: {}, nodes: 0", "spec.nodes: must be at least 1"},
      {expression("key: a, operator: NotIn"), "spec.nodeSelector.matchExpressions[0].values: must be given"},
      {expression("key: a, operator: In, values: []"), "spec.nodeSelector.matchExpressions[0].values: must be given"},
      {expression("key: a, operator: Exists, values: [b]"),
       "spec.nodeSelector.matchExpressions[0].values: must be empty"},
      {expression("key: a, operator: NotIn, values: ['b,c']"),
       "spec.nodeSelector.matchExpressions[0].values: must be at most 63"},
      {expression("key: a, operator: Gt, values: ['1']"),
       "spec.nodeSelector.matchExpressions[0].operator: must be one of"},
      {expression("operator: DoesNotExist"), "spec.nodeSelector.matchExpressions[0].key: must be"},
      {expression("key: A.b/c, operator: DoesNotExist"), "spec.nodeSelector.matchExpressions[0].key: must be"},
      {hour + "nodeSelector: {matchLabels: {rack: a-}}", "spec.nodeSelector.matchLabels.rack: values must be"},
      {"nodeSelector: {}, end: '2030-01-01T10:00:00Z'", "spec.start: is required"},
      {"nodeSelector: {}, start: '2030-01-01T10:00:00Z', end: '2030-01-01T10:00:00Z'", "spec.end: must be after"}};
  for (const auto& [spec, error] : mistakes) {
    const Result<Manifests> read = ParseManifests("---\n" + text(spec));
    ASSERT_FALSE(read) << spec;
    EXPECT_THAT(read.error().message, ::testing::HasSubstr("Reservation r: " + error));
  }
}

TEST(Decode, TrustsOnlyACurrentBudgetStatus) {
  const auto allowed = [](const std::string& status, const std::string& meta) {
    return ObjectOf<DisruptionBudget>(Yaml("policy/v1", "PodDisruptionBudget", "status: " + status, meta))
        .disruptions_allowed;
  };
  EXPECT_EQ(allowed("{disruptionsAllowed: 1, observedGeneration: 2}", "generation: 2"), 1);
  EXPECT_EQ(allowed("{disruptionsAllowed: 1, observedGeneration: 1}", "generation: 2"), std::nullopt);
  EXPECT_EQ(allowed("{disruptionsAllowed: 0, expectedPods: 0}", ""), std::nullopt);
}

TEST(Decode, ReadsEveryVersionOfASliceAlike) {
  const std::string device =
      "attributes: {a: {int: 0}, b: {bool: false}, c: {ints: [1]}}, capacity: {m: {value: 2000m}}";
  const auto spec = [](const std::string& version, const std::string& fields) {
    const std::string body =
        "spec: {driver: d, pool: {name: p, resourceSliceCount: 1}, devices: [{name: g, " + fields + "}]}";
    return ObjectOf<ResourceSlice>(Yaml("resource.k8s.io/" + version, "ResourceSlice", body)).spec;
  };
  const ResourceSliceSpec v1 = spec("v1", device);
  EXPECT_EQ(v1.devices.at(0).attributes, (StringMap<Attribute>{{"a", int64_t{0}}, {"b", false}, {"c", {}}}));
  EXPECT_EQ(v1.devices.at(0).capacity.at("m").text, "2000m");
  EXPECT_EQ(spec("v1beta2", device), v1);
  EXPECT_EQ(spec("v1beta1", "basic: {" + device + "}"), v1);
}

TEST(Encode, AClaimReadsBackEqualInEveryVersion) {
  const auto claim = ObjectOf<ResourceClaim>(ClaimYaml(R"(spec:
  devices:
    requests:
    - {name: a, exactly: {deviceClassName: c, adminAccess: true, capacity: {requests: {m: 1Gi}},
                          selectors: [{cel: {expression: 'x == "y"'}}], tolerations: [{key: k, tolerationSeconds: 0}]}}
    - {name: b, firstAvailable: [{name: all, deviceClassName: c, allocationMode: All}]}
    constraints: [{distinctAttribute: d/a, requests: [a]}, {matchAttribute: d/b}]
    config: [{opaque: {driver: d, parameters: {k: [1, 0.5]}}}]
status:
  allocation:
    allocationTimestamp: 2025-01-02T03:04:05Z
    nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [n1]}]}]}
    devices:
      results: [{request: a, driver: d, pool: p, device: g, shareID: s, consumedCapacity: {m: 1500m},
                 bindingConditions: [up], bindingFailureConditions: [down], tolerations: [{operator: Exists}]}]
      config: [{source: FromClass, requests: [a], opaque: {driver: d}}])"));
  EXPECT_EQ(claim.spec.requests.at(0).alternatives.at(0).count, 1);
  for (const std::string version : {"v1", "v1beta2", "v1beta1"}) {
    const auto again =
        ObjectOf<ResourceClaim>(ClaimYaml("spec: " + EncodeClaimSpec(claim.spec, "resource.k8s.io/" + version) +
                                              "\nstatus: {allocation: " + EncodeAllocation(*claim.allocation) + "}",
                                          version));
    EXPECT_EQ(again.spec, claim.spec) << version;
    EXPECT_EQ(again.allocation, claim.allocation) << version;
  }
}

TEST(Selectors, MatchAsKubernetesDoes) {
  const Labels labels = {{"a", "10"}, {"b", "x"}};
  const std::vector<std::pair<Requirement, bool>> cases = {
      {{"a", Op::kIn, {"9", "10"}}, true}, {{"c", Op::kIn, {""}}, false},   {{"c", Op::kNotIn, {"x"}}, true},
      {{"b", Op::kNotIn, {"x"}}, false},   {{"b", Op::kExists}, true},      {{"b", Op::kDoesNotExist}, false},
      {{"a", Op::kGt, {"9"}}, true},       {{"a", Op::kLt, {"10"}}, false}, {{"b", Op::kLt, {"1"}}, false},
      {{"a", Op::kUnknown}, false}};
  for (const auto& [requirement, matches] : cases) EXPECT_EQ(Matches(requirement, labels), matches) << requirement.key;
  EXPECT_TRUE(Matches(LabelSelector(), labels));
  EXPECT_FALSE(Matches(NodeSelectorTerm(), "n", labels));
  EXPECT_TRUE(Matches(NodeSelector{{{}, {.fields = {{"metadata.name", Op::kIn, {"n"}}}}}}, "n", labels));

  const Taint taint{"k", "v", "NoSchedule"};
  EXPECT_TRUE(Tolerates({{.op = "Exists"}}, taint));
  EXPECT_TRUE(Tolerates({{.key = "k", .value = "v"}}, taint));
  EXPECT_FALSE(Tolerates({{.key = "k"}, {.key = "k", .op = "Gt"}, {.op = "Exists", .effect = "NoExecute"}}, taint));
}

}  // namespace
}  // namespace berth::api
