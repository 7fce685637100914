#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>

#include "k8s/api/decode.h"

namespace berth::api {
namespace {

void AddHostPorts(Json ports, bool host_network, std::vector<HostPort>& host_ports) {
  for (const Json& json : ports.Items()) {
    int32_t port = DecodeCount(json["hostPort"]);
    if (port == 0 && host_network) port = DecodeCount(json["containerPort"]);
    if (port == 0) continue;
    host_ports.push_back({.ip = DecodeString(json["hostIP"], "0.0.0.0"),
                          .protocol = DecodeChoice(json["protocol"], "TCP", {"TCP", "UDP", "SCTP"}),
                          .port = port});
  }
}

void AddContainer(Json json, Container::Role role, bool host_network, PodSpec& spec) {
  const Json resources = json["resources"];
  ResourceList requests = DecodeResourceList(resources["requests"]);
  ResourceList limits = DecodeResourceList(resources["limits"]);
  for (const std::string_view name : {"cpu", "memory"}) {
    const Quantity* limit = Find(limits, name);
    const Quantity* request = Find(requests, name);
    if (limit == nullptr || !limit->positive() || (request != nullptr && *request != *limit)) spec.guaranteed = false;
  }
  requests.merge(limits);
  // Volcano's device plugin reads which GPU to use from annotations that only Volcano's scheduler writes.
  for (const auto& [name, amount] : requests) {
    if (amount.positive() && (name.starts_with("volcano.sh/vgpu-") || name.starts_with("volcano.sh/gpu-"))) {
      spec.unsupported.push_back(fmt::format("the resource {}, which needs Volcano's vGPU plugin", name));
    }
  }
  DoubtMisplaced(json, {"requests", "limits"}, "under resources");
  spec.containers.push_back({.name = json["name"].String(), .role = role, .requests = std::move(requests)});
  if (role != Container::Role::kInit) AddHostPorts(json["ports"], host_network, spec.neighbour_rules.host_ports);
}

void AddContainers(Json json, PodSpec& spec) {
  using enum Container::Role;
  const bool host_network = json["hostNetwork"].Bool();
  // Until a container shows otherwise. Nothing is pinned for a pod with resources of its own.
  spec.guaranteed = !json["resources"]["requests"] && !json["resources"]["limits"];
  for (const Json& container : json["initContainers"].Items()) {
    AddContainer(container, container["restartPolicy"].View() == "Always" ? kSidecar : kInit, host_network, spec);
  }
  for (const Json& container : json["containers"].Items()) AddContainer(container, kMain, host_network, spec);
}

// A limit stands in for a missing request, unless containers request the resource: then their sum does. Huge pages
// cannot be overcommitted, so their limit always does.
ResourceList DecodePodRequests(Json resources, const std::vector<Container>& containers) {
  ResourceList requests = DecodeResourceList(resources["requests"]);
  for (const auto& limit : DecodeResourceList(resources["limits"])) {
    const auto requests_it = [&](const Container& container) { return container.requests.contains(limit.first); };
    if (limit.first.starts_with("hugepages-") || std::ranges::none_of(containers, requests_it)) requests.insert(limit);
  }
  return requests;
}

void AddVolume(Json json, Pod& pod) {
  // Each kind of inline disk, and its field that names the disk.
  static constexpr std::pair<std::string_view, std::string_view> kInlineDisks[] = {
      {"awsElasticBlockStore", "volumeID"},
      {"azureDisk", "diskURI"},
      {"cinder", "volumeID"},
      {"gcePersistentDisk", "pdName"},
      {"iscsi", "iqn"},
      {"portworxVolume", "volumeID"},
      {"rbd", "image"},
      {"vsphereVolume", "volumePath"},
  };
  using enum PodVolume::Source;
  std::vector<PodVolume>& volumes = pod.spec.volumes;
  if (const Json claim = json["persistentVolumeClaim"]) {
    volumes.push_back({.source = kClaim, .name = claim["claimName"].String(), .read_only = claim["readOnly"].Bool()});
  } else if (json["ephemeral"]) {
    volumes.push_back({.source = kEphemeralClaim, .name = pod.meta.name + "-" + json["name"].String()});
  }
  for (const auto& [type, identity] : kInlineDisks) {
    const Json disk = json[type];
    if (!disk) continue;
    const std::string pool = type == "rbd" ? DecodeString(disk["pool"], "rbd") + "/" : "";
    volumes.push_back({.source = kInlineDisk,
                       .name = pool + disk[identity].String(),
                       .disk_type = std::string(type),
                       .read_only = disk["readOnly"].Bool()});
  }
}

void AddClaims(Json claims, Json statuses, PodSpec& spec) {
  for (const Json& json : claims.Items()) {
    PodClaim claim{.name = json["name"].String(),
                   .template_name = json["resourceClaimTemplateName"].String(),
                   .claim_name = json["resourceClaimName"].String()};
    if (claim.template_name.empty() && claim.claim_name.empty()) {
      spec.unsupported.push_back("spec.resourceClaims: " + json.Dump());
    }
    for (const Json& status : statuses.Items()) {
      if (claim.template_name.empty() || status["name"].View() != claim.name) continue;
      claim.claim_name = status["resourceClaimName"].String();
      claim.skipped = claim.claim_name.empty();
    }
    spec.claims.push_back(std::move(claim));
  }
}

// Pods of a gang that berth cannot read must not start one by one.
void AddSchedulingGroup(Json json, PodSpec& spec) {
  if (const Json older = json["workloadRef"]) spec.unsupported.push_back("spec.workloadRef: " + older.Dump());
  const Json group = json["schedulingGroup"];
  spec.scheduling_group = group["podGroupName"].String();
  if (group && spec.scheduling_group.empty()) spec.unsupported.push_back("spec.schedulingGroup: " + group.Dump());
}

// A kubelet that does not declare one of these would refuse the pod.
void AddRequiredFeatures(Json spec, std::vector<std::string>& features) {
  bool restarts_all = false;
  bool mount_options = false;
  for (const char* list : {"initContainers", "containers"}) {
    for (const Json& container : spec[list].Items()) {
      for (const Json& rule : container["restartPolicyRules"].Items()) {
        restarts_all = restarts_all || rule["action"].View() == "RestartAllContainers";
      }
      for (const Json& mount : container["volumeMounts"].Items()) {
        mount_options = mount_options || !mount["bindMountOptions"].Items().empty();
      }
    }
  }
  if (restarts_all) features.emplace_back("RestartAllContainersOnContainerExits");
  if (mount_options) features.emplace_back("VolumeBindMountOptions");
  if (spec["hostNetwork"].Bool() && !spec["hostUsers"].Bool(true))
    features.emplace_back("UserNamespacesHostNetworkSupport");
}

// A resize that the node has found infeasible will never take what it asks for.
void CountResourcesInUse(Json statuses, bool infeasible, std::vector<Container>& containers) {
  for (const Json& status : statuses.Items()) {
    const Json resources = status["resources"];
    const auto container = std::ranges::find(containers, status["name"].View(), &Container::name);
    if (!resources || container == containers.end() || container->role == Container::Role::kInit) continue;
    if (infeasible) container->requests.clear();
    for (const Json& in_use : {resources["requests"], status["allocatedResources"]}) {
      for (const auto& [name, amount] : DecodeResourceList(in_use)) {
        Quantity& request = container->requests[name];
        request = std::max(request, amount);
      }
    }
  }
}

// The status of any pod may have these totals. They matter for the resources that it requests as a whole.
void CountPodResourcesInUse(Json status, bool infeasible, ResourceList& requests) {
  if (requests.empty() || !status["resources"]) return;
  const ResourceList enacted = DecodeResourceList(status["resources"]["requests"]);
  const ResourceList allocated = DecodeResourceList(status["allocatedResources"]);
  for (auto& [name, request] : requests) {
    if (infeasible && (enacted.contains(name) || allocated.contains(name))) request = {};
    for (const Quantity* in_use : {Find(enacted, name), Find(allocated, name)}) {
      if (in_use != nullptr) request = std::max(request, *in_use);
    }
  }
}

// The CPU and memory that its devices take of the node, as the scheduler that placed it has recorded them. Requests
// for the pod as a whole cover those already.
void CountNodeResourcesOfClaims(Json statuses, PodSpec& spec) {
  const auto add = [&](const std::string& name, Quantity amount) {
    if (!spec.pod_requests.contains(name)) spec.overhead[name] += amount;
  };
  for (const Json& claim : statuses.Items()) {
    for (const auto& [name, amount] : DecodeResourceList(claim["resources"])) add(name, amount);
    for (const Json& each : claim["mapping"].Items()) add(each["name"].String(), DecodeAmount(each["quantity"]));
    const int64_t containers = std::ssize(claim["containers"].Items());
    for (const Json& each : claim["overhead"].Items()) {
      add(each["name"].String(), DecodeAmount(each["perPod"]) + DecodeAmount(each["perContainer"]).Times(containers));
    }
  }
}

Pod::Phase DecodePhase(Json json) {
  const std::string phase = DecodeChoice(json, "Pending", {"Pending", "Running", "Succeeded", "Failed", "Unknown"});
  if (phase == "Pending") return Pod::Phase::kPending;
  if (phase == "Succeeded") return Pod::Phase::kSucceeded;
  return phase == "Failed" ? Pod::Phase::kFailed : Pod::Phase::kRunning;
}

void ReadPodStatus(Json status, Pod& pod) {
  pod.phase = DecodePhase(status["phase"]);
  if (pod.phase == Pod::Phase::kFailed) pod.failure_reason = status["reason"].String();
  pod.nominated_node = status["nominatedNodeName"].String();
  pod.started = status["startTime"].Time();
  pod.extended_claim = status["extendedResourceClaimStatus"]["resourceClaimName"].String();
  bool infeasible = status["resize"].View() == "Infeasible";
  for (const Json& condition : status["conditions"].Items()) {
    const std::string_view type = condition["type"].View();
    if (type == "PodScheduled") pod.scheduled = DecodeCondition(condition);
    if (type == "Ready") pod.ready = condition["status"].View() == "True";
    if (type == "PodResizePending") infeasible = condition["reason"].View() == "Infeasible";
  }
  CountResourcesInUse(status["initContainerStatuses"], infeasible, pod.spec.containers);
  CountResourcesInUse(status["containerStatuses"], infeasible, pod.spec.containers);
  CountPodResourcesInUse(status, infeasible, pod.spec.pod_requests);
  CountNodeResourcesOfClaims(status["nodeAllocatableResourceClaimStatuses"], pod.spec);
}

}  // namespace

Pod DecodePod(Json json, Meta meta) {
  const Json spec = json["spec"];
  const Json status = json["status"];
  Pod pod{
      .meta = std::move(meta),
      .spec = {
          .scheduler_name = DecodeString(spec["schedulerName"], "default-scheduler"),
          .node_name = spec["nodeName"].String(),
          .priority_class = spec["priorityClassName"].String(),
          .never_preempts = DecodeChoice(spec["preemptionPolicy"], "", {"PreemptLowerPriority", "Never"}) == "Never",
          .gates = DecodeEach(spec["schedulingGates"], [](Json gate) { return gate["name"].String(); }),
          .overhead = DecodeResourceList(spec["overhead"]),
          .runtime_class = spec["runtimeClassName"].String(),
      }};
  if (const Json priority = spec["priority"]) pod.spec.priority = DecodeInt32(priority);
  if (const Json seconds = spec["activeDeadlineSeconds"]) {
    pod.spec.active_deadline = std::chrono::seconds(DecodeCount(seconds));
  }
  if (const Json seconds = spec["terminationGracePeriodSeconds"]) {
    constexpr int64_t kDecade = int64_t{10} * 365 * 24 * 3600;
    pod.spec.grace_period = std::chrono::seconds(std::clamp<int64_t>(seconds.Int(), 0, kDecade));
  }
  for (const Json& owner : json["metadata"]["ownerReferences"].Items()) {
    if (owner["kind"].View() == "Pod") pod.owning_pods.push_back(owner["uid"].String());
  }
  AddContainers(spec, pod.spec);
  pod.spec.pod_requests = DecodePodRequests(spec["resources"], pod.spec.containers);
  DecodePlacementRules(spec, pod);
  for (const Json& volume : spec["volumes"].Items()) AddVolume(volume, pod);
  AddClaims(spec["resourceClaims"], status["resourceClaimStatuses"], pod.spec);
  AddSchedulingGroup(spec, pod.spec);
  AddRequiredFeatures(spec, pod.spec.node_rules.features);
  if (status) ReadPodStatus(status, pod);
  return pod;
}

}  // namespace berth::api
