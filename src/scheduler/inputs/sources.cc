#include "scheduler/inputs/sources.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <optional>

#include "base/log.h"
#include "k8s/runtime/collections.h"
#include "model/workload/adapters/adapter.h"

namespace berth::scheduler {
namespace {

// How scheduling goes on if berth may not list the kind, as under an older install's role. Nothing if it cannot.
std::optional<std::string_view> MakingDoWithout(Kind kind) {
  if (kind == Kind::kHyperNode) return "scheduling without HyperNodes, so a gang with a hard networkTopology may wait,";
  if (kind == Kind::kNodeResourceTopology) return "scheduling without regard to NUMA";
  if (kind == Kind::kComputeDomain) return "knowing a pod's ComputeDomain by its claims' config alone";
  if (kind == Kind::kReservation) return "scheduling without regard to Reservations";
  if (kind >= Kind::kFirstAdapted) return "keeping the gangs that depend on them waiting";
  return std::nullopt;
}

}  // namespace

std::vector<live::Collection> SchedulingCollections() {
  using live::MetadataOf;
  std::vector<live::Collection> collections = {
      live::Pods(),
      live::Nodes(),
      live::Namespaces(),
      live::PriorityClasses(),
      {"PodDisruptionBudget", "poddisruptionbudgets", {"policy/v1"}},
      MetadataOf({"ReplicaSet", "replicasets", {"apps/v1"}}),
      MetadataOf({"StatefulSet", "statefulsets", {"apps/v1"}}),
      MetadataOf({"DaemonSet", "daemonsets", {"apps/v1"}}),
      live::BatchJobs(),
      {"PersistentVolume", "persistentvolumes", {"v1"}},
      live::VolumeClaims(),
      {"StorageClass", "storageclasses", {"storage.k8s.io/v1"}},
      {"CSINode", "csinodes", {"storage.k8s.io/v1"}},
      {"CSIDriver", "csidrivers", {"storage.k8s.io/v1"}},
      {"CSIStorageCapacity", "csistoragecapacities", {"storage.k8s.io/v1"}},
      {"VolumeAttachment", "volumeattachments", {"storage.k8s.io/v1"}},
      live::Queues(),
      live::PodGroups(),

      live::DeviceClasses(),
      live::ResourceSlices(),
      live::Claims(),
      live::ClaimTemplates(),
      {.kind = "DeviceTaintRule",
       .plural = "devicetaintrules",
       .versions = {"resource.k8s.io/v1", "resource.k8s.io/v1beta2", "resource.k8s.io/v1alpha3"},
       .discovered = true},
      {.kind = "HyperNode", .plural = "hypernodes", .versions = {"topology.volcano.sh/v1alpha1"}, .discovered = true},
      {.kind = "NodeResourceTopology",
       .plural = "noderesourcetopologies",
       .versions = {"topology.node.k8s.io/v1alpha2", "topology.node.k8s.io/v1alpha1"},
       .discovered = true},
      {.kind = "ComputeDomain",
       .plural = "computedomains",
       .versions = {"resource.nvidia.com/v1beta1"},
       .discovered = true},
      {.kind = api::kReservationType.kind,
       .plural = "reservations",
       .versions = {api::kReservationType.api_version},
       .discovered = true},
  };
  std::ranges::move(AdaptedCollections(), std::back_inserter(collections));
  return collections;
}

std::vector<live::Collection> AdaptedCollections() {
  std::vector<live::Collection> collections;
  for (const workload::Adapter& each : workload::Adapters()) {
    if (each.versions.empty()) continue;
    collections.push_back({.kind = each.kind, .plural = each.plural, .versions = each.versions, .discovered = true});
  }
  return collections;
}

Kind KindOfGroup(std::string_view api_version) {
  if (api_version.empty()) return Kind::kPodGroup;
  static const std::vector<live::Collection> adapted = AdaptedCollections();
  const auto found = std::ranges::find_if(
      adapted, [&](const live::Collection& each) { return std::ranges::count(each.versions, api_version) > 0; });
  return static_cast<Kind>(std::to_underlying(Kind::kFirstAdapted) + (found - adapted.begin()));
}

Sources::Sources(live::Watches& watches, Callbacks callbacks) : callbacks_(std::move(callbacks)) {
  for (live::Collection& collection : SchedulingCollections()) {
    const auto kind = static_cast<Kind>(feeds_.size());
    feeds_.push_back(
        &watches.Subscribe(std::move(collection), {.put = [this, kind](api::Json json) { Put(kind, json); },
                                                   .erase = [this, kind](const api::Ref& ref) { Erase(kind, ref); },
                                                   .listed = callbacks_.listed,
                                                   .without = MakingDoWithout(kind).value_or("deciding nothing")}));
  }
}

bool Sources::synced() const {
  for (size_t i = 0; i < feeds_.size(); ++i) {
    if (!feeds_[i]->synced() && !(feeds_[i]->forbidden() && MakingDoWithout(static_cast<Kind>(i)))) return false;
  }
  return true;
}

// Not the other kinds, so that a CRD whose conversion webhook is down does not stop scheduling.
bool Sources::current() const {
  constexpr std::array kHoldings = {Kind::kPod, Kind::kNode, Kind::kClaim, Kind::kResourceSlice};
  return synced() && std::ranges::all_of(kHoldings, [this](Kind kind) { return At(kind).current(); });
}

void Sources::Put(Kind kind, api::Json json) const {
  Result<api::Object> object = workload::Decode(TypeOf(kind), json);
  if (!object) return LogWarning("skipping an object that cannot be read: " + object.error().message);
  callbacks_.put(*std::move(object));
}

void Sources::Erase(Kind kind, const api::Ref& ref) const {
  api::Object object = workload::Blank(TypeOf(kind));
  api::MetaOf(object) = {.ns = ref.ns, .name = ref.name, .uid = ref.uid};
  callbacks_.erase(object);
}

}  // namespace berth::scheduler
