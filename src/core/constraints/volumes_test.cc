#include "core/constraints/volumes.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <list>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "k8s/api/manifest.h"

namespace berth::core {
namespace {

std::string StorageObject(const std::string& kind, const std::string& meta, const std::string& fields) {
  const char* version = kind.starts_with("Persistent") || kind == "Pod" ? "v1" : "storage.k8s.io/v1";
  return fmt::format("---\n{{apiVersion: {}, kind: {}, metadata: {{name: {}}}, {}}}\n", version, kind, meta, fields);
}

std::string Class(const std::string& name, const std::string& provisioner, const std::string& more = "") {
  return StorageObject("StorageClass", name,
                       fmt::format("provisioner: {}, volumeBindingMode: WaitForFirstConsumer, {}", provisioner, more));
}

std::string Pv(const std::string& meta, const std::string& size, const std::string& more = "") {
  return StorageObject(
      "PersistentVolume", meta,
      fmt::format("spec: {{storageClassName: local, accessModes: [ReadWriteOnce], csi: {{driver: disk, "
                  "volumeHandle: {}}}, capacity: {{storage: {}}}, {}}}",
                  meta.substr(0, meta.find(',')), size, more));
}

std::string Pvc(const std::string& meta, const std::string& spec, const std::string& size = "5Gi",
                const std::string& mode = "ReadWriteOnce") {
  return StorageObject(
      "PersistentVolumeClaim", meta,
      fmt::format("spec: {{accessModes: [{}], resources: {{requests: {{storage: {}}}}}, {}}}", mode, size, spec));
}

std::string BoundPvc(const std::string& name, const std::string& volume, const std::string& mode = "ReadWriteOnce") {
  return Pvc(name + ", annotations: {pv.kubernetes.io/bind-completed: 'yes'}", "volumeName: " + volume, "5Gi", mode);
}

std::string OnHost(int node) {
  return fmt::format(
      "nodeAffinity: {{required: {{nodeSelectorTerms: [{{matchExpressions: "
      "[{{key: host, operator: In, values: [n{}]}}]}}]}}}}",
      node);
}

std::string AttachLimit(const std::string& driver) {
  return StorageObject("CSINode", "n0",
                       "spec: {drivers: [{nodeID: n0, allocatable: {count: 1}, name: " + driver + "}]}");
}

std::string CapacityOnNode0(const std::string& amounts) {
  return StorageObject("CSIDriver", "disk", "spec: {storageCapacity: true}") +
         StorageObject("CSIStorageCapacity", "c",
                       "storageClassName: fast, nodeTopology: {matchLabels: {host: n0}}, " + amounts);
}

std::string Uses(const std::string& claim) {
  return fmt::format("{{name: {0}, persistentVolumeClaim: {{claimName: {0}}}}},", claim);
}

// Nodes n0 and n1 are in zones a and b, and n2 is in none. Class "local" provisions nothing; "fast" does.
class StorageWorld {
 public:
  explicit StorageWorld(const std::string& objects) {
    for (size_t i = 0; i < 3; ++i) {
      const std::string name = fmt::format("n{}", i);
      api::Node node{.meta = {.name = name, .labels = {{"host", name}}}};
      if (i < 2) node.meta.labels["topology.kubernetes.io/zone"] = i == 0 ? "a" : "b";
      volumes.PutNode(NodeId(i), std::make_shared<api::Node>(node));
    }
    Put(Class("local", "kubernetes.io/no-provisioner") + Class("fast", "disk") + objects);
  }

  static std::vector<api::Object> Parse(const std::string& text) {
    Result<api::Manifests> manifests = api::ParseManifests(text);
    if (!manifests) throw std::invalid_argument(manifests.error().message + " in\n" + text);
    return std::move(manifests->objects);
  }

  void Put(const std::string& text) {
    for (api::Object& object : Parse(text)) volumes.Put(std::move(object));
  }

  const api::Pod& Pod(const std::string& mounts) {
    const std::string spec = "spec: {containers: [{name: c, image: i}], volumes: [" + mounts + "]}";
    return pods_.emplace_back(std::get<api::Pod>(Parse(StorageObject("Pod", "p, uid: pod-uid", spec)).front()));
  }

  // Each node that fits, with each claim's volume, "new" for one to provision there, or "new@NODE" for one to provision
  // on another node. Or why the pod is not ready.
  [[nodiscard]] std::string Verdict(const api::Pod& pod) const {
    if (const Result<> ready = volumes.Ready(pod); !ready) return ready.error().message;
    std::string text;
    for (size_t node = 0; node < 3; ++node) {
      const auto plan = volumes.Fit(pod, NodeId(node));
      if (!plan) continue;
      const std::string name = fmt::format("n{}", node);
      text += (text.empty() ? "" : " ") + name;
      for (const VolumeBinding& binding : *plan) {
        text += ":" + binding.volume;
        if (binding.volume.empty()) text += binding.selected_node == name ? "new" : "new@" + binding.selected_node;
      }
    }
    return text;
  }

  Volumes volumes;

 private:
  std::list<api::Pod> pods_;
};

struct VolumeCase {
  const char* name;
  std::string objects;
  std::string mounts;
  std::string verdict;
  // The volumes of a pod that is placed on n0 first.
  std::string earlier;
};

void ExpectVerdicts(const std::vector<VolumeCase>& cases) {
  for (const VolumeCase& each : cases) {
    SCOPED_TRACE(each.name);
    StorageWorld world(each.objects);
    const api::Pod& pod = world.Pod(each.mounts);
    const api::Pod& earlier = world.Pod(each.earlier);
    const std::string alone = world.Verdict(pod);
    const VolumePlan plan = world.volumes.Fit(earlier, NodeId(0)).value();
    world.volumes.Add(earlier, NodeId(0), plan);
    EXPECT_EQ(world.Verdict(pod), each.verdict);
    world.volumes.Remove(earlier, NodeId(0), plan);
    EXPECT_EQ(world.Verdict(pod), alone);
  }
}

const std::string kLocal = "storageClassName: local";
const std::string kFast = "storageClassName: fast";

TEST(Volumes, ClaimsThatAreNotReady) {
  const std::string scratch =
      "{name: s, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: "
      "{storage: 1Gi}}}}}}";
  const auto owned_by = [](const std::string& uid) {
    return Pvc("p-s, ownerReferences: [{apiVersion: v1, kind: Pod, name: p, controller: true, uid: " + uid + "}]",
               kFast);
  };
  const std::string a = "PersistentVolumeClaim default/a ";
  ExpectVerdicts({
      {"missing", "", Uses("a"), a + "does not exist"},
      {"deleted", Pvc("a, deletionTimestamp: '2025-01-01T00:00:00Z'", kFast), Uses("a"), a + "is being deleted"},
      {"no volume", BoundPvc("a", "v"), Uses("a"), a + "is bound to volume v, which does not exist"},
      {"half bound", Pvc("a", kFast + ", volumeName: v"), Uses("a"), a + "is not bound to volume v yet"},
      {"no class", Pvc("a", ""), Uses("a"), a + "is not bound, and has no storage class"},
      {"immediate", StorageObject("StorageClass", "now", "provisioner: disk") + Pvc("a", "storageClassName: now"),
       Uses("a"), a + "is not bound yet, and its storage class now binds immediately"},
      {"ephemeral", owned_by("pod-uid"), scratch, "n0:new n1:new n2:new"},
      {"another's ephemeral", owned_by("other"), scratch,
       "PersistentVolumeClaim default/p-s has the name of the pod's ephemeral volume, but the pod does not own it"},
  });
}

TEST(Volumes, BoundClaims) {
  const std::string two = Pv("v", "5Gi") + Pv("w", "5Gi") + BoundPvc("a", "v") + BoundPvc("b", "w");
  const std::string attachment = StorageObject(
      "VolumeAttachment", "va", "spec: {attacher: disk, nodeName: n0, source: {persistentVolumeName: w}}");
  ExpectVerdicts({
      {"node affinity", Pv("v", "5Gi", OnHost(1)) + BoundPvc("a", "v"), Uses("a"), "n1"},
      {"zones", Pv("v, labels: {topology.kubernetes.io/zone: b__c}", "5Gi") + BoundPvc("a", "v"), Uses("a"), "n1 n2"},
      {"beta zone", Pv("v, labels: {failure-domain.beta.kubernetes.io/zone: a}", "5Gi") + BoundPvc("a", "v"), Uses("a"),
       "n0 n2"},
      {"single pod", Pv("v", "5Gi") + BoundPvc("a", "v", "ReadWriteOncePod"), Uses("a"), "", Uses("a")},
      {"limit", two + AttachLimit("disk"), Uses("a"), "n1 n2", Uses("b")},
      {"limit, same volume", two + AttachLimit("disk"), Uses("a"), "n0 n1 n2", Uses("a")},
      {"limit, other driver", two + AttachLimit("other"), Uses("a"), "n0 n1 n2", Uses("b")},
      {"limit, lingering attachment", two + AttachLimit("disk") + attachment, Uses("a"), "n1 n2"},
  });
}

TEST(Volumes, InlineDisks) {
  const std::string writer = "{name: d, gcePersistentDisk: {pdName: d}}";
  const std::string reader = "{name: d, gcePersistentDisk: {pdName: d, readOnly: true}}";
  const std::string ebs = "{name: d, awsElasticBlockStore: {volumeID: d, readOnly: true}}";
  ExpectVerdicts({
      {"a writer", "", reader, "n1 n2", writer},
      {"two readers", "", reader, "n0 n1 n2", reader},
      {"two readers of EBS", "", ebs, "n1 n2", ebs},
      {"limit", AttachLimit("ebs.csi.aws.com"), "{name: e, awsElasticBlockStore: {volumeID: e}}", "n1 n2", ebs},
  });
}

TEST(Volumes, StaticMatching) {
  const std::string a = Pvc("a", kLocal);
  ExpectVerdicts({
      {"the smallest that suits", a + Pv("s", "1Gi") + Pv("m", "5Gi", OnHost(0)) + Pv("l", "9Gi"), Uses("a"),
       "n0:m n1:l n2:l"},
      {"volume mode", a + Pv("v", "5Gi", "volumeMode: Block"), Uses("a"), ""},
      {"access mode", Pvc("a", kLocal, "5Gi", "ReadWriteMany") + Pv("v", "5Gi"), Uses("a"), ""},
      {"selector",
       Pvc("a", kLocal + ", selector: {matchLabels: {k: v}}") + Pv("v", "5Gi") +
           Pv("w, labels: {k: v}", "6Gi", OnHost(2)),
       Uses("a"), "n2:w"},
      {"reserved", a + Pv("v", "5Gi") + Pv("w", "9Gi", OnHost(1) + ", claimRef: {namespace: default, name: a}"),
       Uses("a"), "n1:w"},
      {"reserved for another", a + Pv("v", "5Gi", "claimRef: {namespace: default, name: b}"), Uses("a"), ""},
      {"two claims", a + Pvc("b", kLocal) + Pv("v", "5Gi") + Pv("w", "5Gi", OnHost(1)), Uses("a") + Uses("b"),
       "n1:v:w"},
      {"chosen for another", a + Pvc("b", kLocal) + Pv("v", "5Gi") + Pv("w", "5Gi", OnHost(1)), Uses("a"), "n1:w",
       Uses("b")},
      {"shared", a + Pv("v", "5Gi", OnHost(0)) + Pv("w", "5Gi"), Uses("a"), "n0:v", Uses("a")},
  });
}

TEST(Volumes, Provisioning) {
  const std::string two = Pvc("a", kFast) + Pvc("b", kFast);
  const std::string zonal =
      Class("zonal", "disk",
            "allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [b]}]}]");
  ExpectVerdicts({
      {"allowed topologies", zonal + Pvc("a", "storageClassName: zonal"), Uses("a"), "n1:new"},
      {"selected node", Pvc("a, annotations: {volume.kubernetes.io/selected-node: n2}", kFast), Uses("a"), "n2:new"},
      {"shared", two, Uses("a"), "n0:new", Uses("a")},
      {"capacity", two + CapacityOnNode0("capacity: 9Gi"), Uses("a"), "n0:new"},
      {"largest volume", two + CapacityOnNode0("capacity: 9Gi, maximumVolumeSize: 4Gi"), Uses("a"), ""},
      {"capacity promised", two + CapacityOnNode0("capacity: 9Gi"), Uses("a"), "", Uses("b")},
      {"capacity for both", two + CapacityOnNode0("capacity: 10Gi"), Uses("a"), "n0:new", Uses("b")},
      {"limit", two + AttachLimit("disk"), Uses("a"), "n1:new n2:new", Uses("b")},
  });
}

TEST(Volumes, ProvisioningOnceForSeveralNodes) {
  const auto selected = [](const std::string& node) {
    return Pvc("a, annotations: {volume.kubernetes.io/selected-node: " + node + "}", kFast, "5Gi", "ReadWriteMany");
  };
  const std::string shared = Pvc("a", kFast, "5Gi", "ReadWriteMany");
  const std::string zonal =
      Class("zonal", "disk",
            "allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [a, b]}]}]");
  const std::string anywhere = "n0:new n1:new@n0 n2:new@n0";
  ExpectVerdicts({
      {"writers", shared, Uses("a"), anywhere, Uses("a")},
      {"readers", Pvc("a", kFast, "5Gi", "ReadOnlyMany"), Uses("a"), anywhere, Uses("a")},
      {"allowed topologies", zonal + Pvc("a", "storageClassName: zonal", "5Gi", "ReadWriteMany"), Uses("a"),
       "n0:new n1:new@n0", Uses("a")},
      {"capacity is needed once", shared + CapacityOnNode0("capacity: 5Gi"), Uses("a"), anywhere, Uses("a")},
      {"selected for a placed pod", selected("n0"), Uses("a"), anywhere, Uses("a")},
      {"selected for no placed pod", selected("n2"), Uses("a"), "n2:new"},
  });
}

TEST(Volumes, TheSelectedNodeStaysUntilTheClaimIsBound) {
  StorageWorld world(Pvc("a", kFast, "5Gi", "ReadWriteMany"));
  const api::Pod& first = world.Pod(Uses("a"));
  const api::Pod& second = world.Pod(Uses("a"));
  const api::Pod& third = world.Pod(Uses("a"));
  const VolumePlan plan = world.volumes.Fit(first, NodeId(0)).value();
  world.volumes.Add(first, NodeId(0), plan);
  world.volumes.Add(second, NodeId(1), world.volumes.Fit(second, NodeId(1)).value());
  world.volumes.Remove(first, NodeId(0), plan);
  EXPECT_EQ(world.Verdict(third), "n0:new n1:new@n0 n2:new@n0");

  world.Put(Pv("v", "5Gi", OnHost(0)) + BoundPvc("a", "v", "ReadWriteMany"));
  EXPECT_EQ(world.Verdict(third), "n0");
}

TEST(Volumes, AChoiceLapsesWhenItsClaimIsBoundElsewhere) {
  StorageWorld world(Pvc("a", kLocal) + Pvc("b", kLocal) + Pv("v", "5Gi", OnHost(0)));
  const api::Pod& first = world.Pod(Uses("a"));
  const api::Pod& second = world.Pod(Uses("b"));
  const VolumePlan plan = world.volumes.Fit(first, NodeId(0)).value();
  world.volumes.Add(first, NodeId(0), plan);
  EXPECT_EQ(world.Verdict(second), "");
  world.Put(BoundPvc("a", "elsewhere"));
  EXPECT_EQ(world.Verdict(second), "n0:v");

  world.volumes.Erase(api::PersistentVolume{.meta = {.name = "v"}});
  world.volumes.Erase(api::PersistentVolumeClaim{.meta = {.ns = "default", .name = "a"}});
  world.volumes.Remove(first, NodeId(0), plan);
  EXPECT_EQ(world.Verdict(second), "");
  EXPECT_EQ(world.volumes.FindClaim("default/a"), nullptr);
}

}  // namespace
}  // namespace berth::core
