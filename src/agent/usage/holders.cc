#include "agent/usage/holders.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "agent/node/collections.h"
#include "agent/node/pod_resources.h"
#include "base/text.h"
#include "k8s/api/object.h"

namespace berth::agent {
namespace {

constexpr Duration kAssignmentsPause = std::chrono::seconds(2);
constexpr std::string_view kPluginResources = "nvidia.com/";

bool UsesPlugin(api::Json spec) {
  bool uses = false;
  for (const char* list : {"containers", "initContainers"}) {
    for (const api::Json container : spec[list].Items()) {
      container["resources"]["limits"].ForEachField(
          [&](std::string_view name, api::Json) { uses = uses || name.starts_with(kPluginResources); });
    }
  }
  return uses;
}

}  // namespace

Holders::Holders(const Context& context)
    : context_(context),
      claims_(context.loop, {.subject = "the claims of pod",
                             .ready = [this] { return slices_.served(); },
                             .pass = [this](std::string key) { return ReadClaims(std::move(key)); }}),
      slices_(context.services.watches.Subscribe(
          OwnSlices(context.host),
          {.put = [](api::Json) {}, .erase = [](const api::Ref&) {}, .listed = [this] { claims_.Resume(); }})) {
  context.services.watches.Subscribe(OwnPods(context.host),
                                     {.put = [this](api::Json pod) { Put(pod); },
                                      .erase = [this](const api::Ref& pod) { pods_.erase(pod.key()); },
                                      .without = "knowing no GPU's pods"});
  AskKubelet();
}

StringMap<std::vector<Holders::Use>> Holders::UsesOf(api::Json pod) {
  StringMap<std::string> claim_names;
  for (const api::Json list : {pod["spec"]["resourceClaims"], pod["status"]["resourceClaimStatuses"]}) {
    for (const api::Json each : list.Items()) {
      if (each["resourceClaimName"]) claim_names[each["name"].String()] = each["resourceClaimName"].String();
    }
  }
  StringMap<std::vector<Use>> uses;
  for (const auto& [entry, claim] : claim_names) uses.try_emplace(claim);
  for (const api::Json container : pod["spec"]["containers"].Items()) {
    for (const api::Json each : container["resources"]["claims"].Items()) {
      const std::string* claim = Find(claim_names, each["name"].View());
      if (claim) uses[*claim].push_back({container["name"].String(), each["request"].String()});
    }
  }
  const api::Json extended = pod["status"]["extendedResourceClaimStatus"];
  for (const api::Json each : extended["requestMappings"].Items()) {
    uses[extended["resourceClaimName"].String()].push_back(
        {each["containerName"].String(), each["requestName"].String()});
  }
  return uses;
}

void Holders::Put(api::Json json) {
  const api::Json meta = json["metadata"];
  const api::Ref ref{.ns = meta["namespace"].String(), .name = meta["name"].String(), .uid = meta["uid"].String()};
  const std::string_view phase = json["status"]["phase"].View();
  if (phase == "Succeeded" || phase == "Failed") return void(pods_.erase(ref.key()));
  Pod& pod = pods_[ref.key()];
  if (pod.ref != ref) {
    pod = {.ref = ref,
           .created = meta["creationTimestamp"].Time().value_or(Instant()),
           .uses_plugin = UsesPlugin(json["spec"])};
  }
  pod.uses = UsesOf(json);
  pod.replaceable = std::ranges::any_of(meta["ownerReferences"].Items(), [](api::Json owner) {
    return owner["controller"].Bool() && owner["kind"].View() != "DaemonSet" && owner["kind"].View() != "Node";
  });
  if (pod.uses.size() > pod.claimed.size()) claims_.Touch(ref.key());
}

// A claim's devices stay the same while a pod uses it, so each is read once.
live::Task<live::Revisit> Holders::ReadClaims(std::string key) {
  while (Pod* pod = Find(pods_, key)) {
    const auto unread =
        std::ranges::find_if(pod->uses, [&](const auto& each) { return !pod->claimed.contains(each.first); });
    if (unread == pod->uses.end()) break;
    const api::Ref ref = pod->ref;
    const std::string name = unread->first;
    const kube::Resource claims{.api_version = slices_.resource().api_version, .plural = "resourceclaims"};
    const kube::Request request{.path = claims.Path(ref.ns, name)};
    const kube::Reply reply = co_await context_.services.writes.Send(live::Lane::kBackground, request);
    if (!reply.ok()) co_return Fail(reply.Describe());
    pod = Find(pods_, key);
    if (!pod || pod->ref != ref) continue;
    if (const Result<> noted = NoteClaim(*pod, name, reply.body); !noted) co_return std::unexpected(noted.error());
  }
  co_return std::nullopt;
}

Result<> Holders::NoteClaim(Pod& pod, const std::string& name, const std::string& body) const {
  api::JsonParser parser;
  const Result<api::Json> json = parser.Parse(body);
  if (!json) return std::unexpected(json.error());
  const Result<api::Object> object =
      api::Decode({.api_version = slices_.type().api_version, .kind = "ResourceClaim"}, *json);
  if (!object) return std::unexpected(object.error());
  const std::optional<api::Allocation>& allocation = std::get<api::ResourceClaim>(*object).allocation;
  if (!allocation) return Fail(name + " is not allocated");

  std::vector<Holding>& held = pod.claimed[name];
  for (const api::DeviceResult& result : allocation->results) {
    if (result.driver != kGpuDriver || result.pool != context_.host.node_name || result.admin_access) continue;
    Holding holding{.pod = pod.ref, .pod_created = pod.created, .device = result.device, .claim = name};
    if (const Quantity* memory = Find(result.consumed, "memory")) holding.memory_slice = memory->Value();
    const size_t before = held.size();
    for (const Use& use : pod.uses[name]) {
      if (!use.request.empty() && use.request != result.request.substr(0, result.request.find('/'))) continue;
      held.emplace_back(holding).container = use.container;
    }
    if (held.size() == before) held.push_back(holding);
  }
  return {};
}

void Holders::AskKubelet() {
  const auto again = [this] { asking_ = context_.loop.After(kAssignmentsPause, [this] { AskKubelet(); }); };
  if (std::ranges::none_of(pods_, [](const auto& each) { return each.second.uses_plugin; })) return again();
  asking_ =
      AskAssignments(context_.loop, context_.host, [this, again](const Result<std::vector<Assignment>>& assigned) {
        if (!assigned) return again();
        for (auto& [key, pod] : pods_) pod.assigned.clear();
        for (const Assignment& each : *assigned) {
          Pod* pod = Find(pods_, api::KeyOf(each.ns, each.pod));
          for (const PluginDevice& device : each.devices) {
            if (!pod || !device.resource.starts_with(kPluginResources)) continue;
            // Replicas of one device are told apart by a suffix.
            pod->assigned.push_back({.pod = pod->ref,
                                     .pod_created = pod->created,
                                     .container = each.container,
                                     .device = device.id.substr(0, device.id.find("::"))});
          }
        }
        again();
      });
}

bool Holders::Locate(Holding& holding) {
  const NodeState& state = context_.state;
  const std::string_view device = holding.device;
  if (!device.starts_with("MIG-")) {
    // "gpu-3", "gpu-3-mig-1g5gb-19-4" or a UUID.
    const size_t mig = device.find("-mig-");
    const NodeGpu* gpu = state.FindGpu(GpuNameOf(device));
    if (gpu) holding.gpu_uuid = gpu->uuid;
    if (mig != std::string_view::npos) holding.mig_start = ParseWholeNumber(device.substr(device.rfind('-') + 1));
    return gpu != nullptr;
  }
  for (const NodeGpu& gpu : state.gpus) {
    if (mig_places_.contains(device)) break;
    for (const nvml::MigInstance& each : gpu.instances) {
      mig_places_[each.uuid] = {gpu.uuid, each.placement.start};
    }
  }
  const auto* place = Find(mig_places_, device);
  if (!place || !state.FindGpu(place->first)) return false;
  holding.gpu_uuid = place->first;
  holding.mig_start = place->second;
  return true;
}

std::vector<Holding> Holders::All() {
  std::vector<Holding> all;
  for (const auto& [key, pod] : pods_) {
    std::vector<Holding> held = pod.assigned;
    for (const auto& [name, some] : pod.claimed) held.insert(held.end(), some.begin(), some.end());
    for (Holding& holding : held) {
      holding.complete = pod.claimed.size() >= pod.uses.size();
      holding.replaceable = pod.replaceable;
      if (Locate(holding)) all.push_back(std::move(holding));
    }
  }
  return all;
}

}  // namespace berth::agent
