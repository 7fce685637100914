// What the API server serves: DRA, its feature gates, and the CRDs.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "tools/doctor/checks.h"

namespace berth::doctor {
namespace {

struct Feature {
  std::string_view name;
  std::string_view needed_for;
};

constexpr std::string_view kQueueCrd = "queues.scheduling.volcano.sh";
constexpr std::string_view kApplyCrds = "kubectl apply --server-side -f deploy/helm/berth/crds";

// From a line such as: kubernetes_feature_enabled{name="DRADeviceTaints",stage="ALPHA"} 0
std::optional<bool> GateIn(std::string_view metrics, std::string_view gate) {
  const size_t line = metrics.find(fmt::format("\nkubernetes_feature_enabled{{name=\"{}\"", gate));
  const size_t value = line == std::string_view::npos ? line : metrics.find("} ", line);
  if (value == std::string_view::npos) return std::nullopt;
  return metrics.substr(value + 2).starts_with('1');
}

bool KeepsDraQuota(api::Json crd) {
  return std::ranges::all_of(crd["spec"]["versions"].Items(), [](api::Json version) {
    const api::Json schema = version["schema"]["openAPIV3Schema"];
    const api::Json spec = schema["properties"]["spec"];
    return version["name"].View() != "v1beta1" || spec["properties"]["dra"] ||
           (spec ? spec : schema)["x-kubernetes-preserve-unknown-fields"].Bool();
  });
}

}  // namespace

std::string CheckDra(Examination& exam) {
  for (const char* version : {"resource.k8s.io/v1", "resource.k8s.io/v1beta2", "resource.k8s.io/v1beta1"}) {
    const kube::Reply reply = exam.client().Call({.path = kube::RootOf(version)});
    if (reply.code == 404) continue;
    if (!reply.ok()) {
      exam.Add("dra", Finding::Level::kUnknown, "not checked: " + reply.Describe(), "Check the credentials.");
      return "";
    }
    exam.Add("dra", Finding::Level::kOk, fmt::format("DRA is served as {}", version));
    return version;
  }
  exam.Add("dra", Finding::Level::kWarning, "resource.k8s.io is not served, so only a device plugin's GPUs can be used",
           "Use Kubernetes 1.34 or later, or enable the feature gate DynamicResourceAllocation and "
           "--runtime-config=resource.k8s.io/v1beta1=true.");
  return "";
}

void CheckFeatureGates(Examination& exam) {
  static constexpr auto kGates = std::to_array<Feature>({
      {"DRAConsumableCapacity", "memory slices and quota on capacity"},
      {"DRAPartitionableDevices", "MIG devices made on demand"},
      {"DRADeviceTaints", "tainting a failed GPU and evicting its pod"},
      {"DRAExtendedResource", "serving nvidia.com/gpu requests from DRA devices"},
  });
  const kube::Reply reply = exam.client().Call({.path = "/metrics", .accept = "text/plain"});
  if (!reply.ok()) {
    return exam.Add("feature-gates", Finding::Level::kUnknown, "not checked: " + reply.Describe(),
                    "Run this as someone who may get /metrics of the API server.");
  }
  bool all_on = true;
  for (const Feature& gate : kGates) {
    if (GateIn(reply.body, gate.name).value_or(false)) continue;
    all_on = false;
    exam.Add("feature-gates", Finding::Level::kNote, fmt::format("the feature gate {} is off", gate.name),
             fmt::format("For {}, set --feature-gates={}=true on the control plane and the kubelets.", gate.needed_for,
                         gate.name));
  }
  if (all_on) exam.Add("feature-gates", Finding::Level::kOk, "every DRA feature gate that berth can use is on");
}

void CheckCrds(Examination& exam) {
  static constexpr auto kCrds = std::to_array<Feature>({
      {kQueueCrd, ""},
      {"podgroups.scheduling.volcano.sh", ""},
      {"jobs.batch.volcano.sh", "Volcano Jobs"},
      {"commands.bus.volcano.sh", "aborting and resuming Jobs"},
      {"cronjobs.batch.volcano.sh", "Volcano CronJobs"},
      {"jobflows.flow.volcano.sh", "JobFlows"},
      {"jobtemplates.flow.volcano.sh", "JobFlows"},
      {"usagerecords.berth.dev", "berth usage, and fairness that outlasts a restart"},
      {"inquiries.berth.dev", "telling tenants of their queues and places"},
      {"hypernodes.topology.volcano.sh", "network topology as HyperNodes"},
      {"noderesourcetopologies.topology.node.k8s.io", "NUMA alignment"},
      {"computedomains.resource.nvidia.com", "multi-node NVLink"},
      {"performanceprofiles.performance.openshift.io", "low-latency tuning"},
      {"tuneds.tuned.openshift.io", "custom tuning"},
      {"reservations.berth.dev", "booking nodes"},
  });
  const kube::Resource crds{.api_version = "apiextensions.k8s.io/v1", .plural = "customresourcedefinitions"};
  std::set<std::string, std::less<>> installed;
  if (!exam.List("crds", crds, {.metadata_only = true}, [&](api::Json crd) { installed.insert(KeyIn(crd)); })) return;
  const size_t before = exam.findings().size();
  for (const Feature& crd : kCrds) {
    if (installed.contains(crd.name)) continue;
    const bool required = crd.needed_for.empty();
    exam.Add(
        "crds", required ? Finding::Level::kProblem : Finding::Level::kNote,
        fmt::format("the CRD {} is missing", crd.name),
        required ? fmt::format("Run: {}", kApplyCrds) : fmt::format("For {}, run: {}", crd.needed_for, kApplyCrds));
  }
  if (exam.findings().size() == before) exam.Add("crds", Finding::Level::kOk, "every CRD is installed");

  exam.List("queue-crd", crds, {.field_selector = fmt::format("metadata.name={}", kQueueCrd)}, [&](api::Json crd) {
    if (KeepsDraQuota(crd)) return exam.Add("queue-crd", Finding::Level::kOk, "the Queue CRD keeps spec.dra");
    exam.Add("queue-crd", Finding::Level::kWarning,
             "the Queue CRD has no spec.dra, so the API server drops a quota that is written there",
             "Write such a quota as deviceclass/CLASS under capability, deserved and guarantee.resource. Or replace "
             "the CRD, which keeps the Queues, and apply them again: kubectl apply --server-side --force-conflicts -f "
             "deploy/helm/berth/crds/queues.yaml");
  });
}

}  // namespace berth::doctor
