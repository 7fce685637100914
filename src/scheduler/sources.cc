#include "scheduler/sources.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"
#include "kube/discovery.h"

namespace berth::scheduler {
namespace {

struct Collection {
  std::string_view kind;
  std::string_view plural;
  // The best first.
  std::vector<std::string_view> versions;
  // Discovery says whether and how it is served.
  bool discovered = false;
  bool metadata_only = false;
};

// In the order of Kind.
const std::vector<Collection>& Collections() {
  static const std::vector<std::string_view> dra = {"resource.k8s.io/v1", "resource.k8s.io/v1beta2",
                                                    "resource.k8s.io/v1beta1"};
  static const std::vector<Collection> collections = {
      {"Pod", "pods", {"v1"}},
      {"Node", "nodes", {"v1"}},
      {"Namespace", "namespaces", {"v1"}},
      {"PriorityClass", "priorityclasses", {"scheduling.k8s.io/v1"}},
      {"PodDisruptionBudget", "poddisruptionbudgets", {"policy/v1"}},
      {.kind = "ReplicaSet", .plural = "replicasets", .versions = {"apps/v1"}, .metadata_only = true},
      {.kind = "StatefulSet", .plural = "statefulsets", .versions = {"apps/v1"}, .metadata_only = true},
      {.kind = "DaemonSet", .plural = "daemonsets", .versions = {"apps/v1"}, .metadata_only = true},
      {.kind = "Job", .plural = "jobs", .versions = {"batch/v1"}, .metadata_only = true},
      {"PersistentVolume", "persistentvolumes", {"v1"}},
      {"PersistentVolumeClaim", "persistentvolumeclaims", {"v1"}},
      {"StorageClass", "storageclasses", {"storage.k8s.io/v1"}},
      {"CSINode", "csinodes", {"storage.k8s.io/v1"}},
      {"CSIDriver", "csidrivers", {"storage.k8s.io/v1"}},
      {"CSIStorageCapacity", "csistoragecapacities", {"storage.k8s.io/v1"}},
      {"VolumeAttachment", "volumeattachments", {"storage.k8s.io/v1"}},
      {.kind = "Queue", .plural = "queues", .versions = {"scheduling.volcano.sh/v1beta1"}, .discovered = true},
      {.kind = "PodGroup", .plural = "podgroups", .versions = {"scheduling.volcano.sh/v1beta1"}, .discovered = true},
      {.kind = "PodGroup", .plural = "podgroups", .versions = {"scheduling.x-k8s.io/v1alpha1"}, .discovered = true},
      {.kind = "DeviceClass", .plural = "deviceclasses", .versions = dra, .discovered = true},
      {.kind = "ResourceSlice", .plural = "resourceslices", .versions = dra, .discovered = true},
      {.kind = "ResourceClaim", .plural = "resourceclaims", .versions = dra, .discovered = true},
      {.kind = "ResourceClaimTemplate", .plural = "resourceclaimtemplates", .versions = dra, .discovered = true},
      {.kind = "DeviceTaintRule",
       .plural = "devicetaintrules",
       .versions = {"resource.k8s.io/v1", "resource.k8s.io/v1beta2", "resource.k8s.io/v1alpha3"},
       .discovered = true},
  };
  return collections;
}

const Collection& CollectionOf(Kind kind) { return Collections()[std::to_underlying(kind)]; }

std::vector<Kind> AllKinds() {
  std::vector<Kind> kinds;
  kinds.reserve(Collections().size());
  for (size_t i = 0; i < Collections().size(); ++i) kinds.push_back(static_cast<Kind>(i));
  return kinds;
}

bool Lists(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

}  // namespace

Sources::Sources(kube::Loop& loop, kube::Transport& transport, Callbacks callbacks)
    : loop_(loop),
      transport_(transport),
      callbacks_(std::move(callbacks)),
      sources_(Collections().size()),
      discovery_pause_(std::chrono::milliseconds(500), std::chrono::seconds(4)) {
  for (const Kind kind : AllKinds()) {
    const Collection& collection = CollectionOf(kind);
    sources_[std::to_underlying(kind)].type = {.api_version = collection.versions.front(), .kind = collection.kind};
    if (!collection.discovered) Watch(kind, collection.versions.front());
  }
  Discover();
}

bool Sources::synced() const {
  return std::ranges::all_of(
      sources_, [](const Source& source) { return source.absent || (source.served && source.watcher->synced()); });
}

kube::Resource Sources::ResourceOf(Kind kind) const {
  return {.api_version = std::string(TypeOf(kind).api_version), .plural = std::string(CollectionOf(kind).plural)};
}

void Sources::Record(Kind kind, std::string_view body) {
  Source& source = sources_[std::to_underlying(kind)];
  const Result<api::Json> object = parser_.Parse(body);
  if (object && source.served) source.watcher->Record(*object);
}

void Sources::Watch(Kind kind, std::string_view api_version) {
  Source& source = sources_[std::to_underlying(kind)];
  source.type.api_version = api_version;
  source.served = true;
  source.absent = false;
  const api::Type type = source.type;
  kube::WatchCallbacks callbacks{
      .put =
          [this, type](api::Json json) {
            Result<api::Object> object = api::Decode(type, json);
            if (!object) return LogWarning("skipping an object that cannot be read: " + object.error().message);
            callbacks_.put(*std::move(object));
          },
      .erase =
          [this, type](const api::Ref& ref) {
            api::Object object = api::Blank(type).value();
            api::MetaOf(object) = {.ns = ref.ns, .name = ref.name, .uid = ref.uid};
            callbacks_.erase(object);
          },
      .synced =
          [this, &source] {
            source.absent = false;
            callbacks_.listed();
          },
      .unavailable = [this, kind](kube::Unavailable why, const std::string& text) { OnUnavailable(kind, why, text); },
  };
  source.watcher.emplace(loop_, transport_, ResourceOf(kind),
                         kube::Selection{.metadata_only = CollectionOf(kind).metadata_only}, std::move(callbacks));
}

void Sources::OnUnavailable(Kind kind, kube::Unavailable why, const std::string& message) {
  Source& source = sources_[std::to_underlying(kind)];
  if (why == kube::Unavailable::kForbidden) {
    source.absent = false;
    return LogError(fmt::format("deciding nothing until berth may list {}: {}", ResourceOf(kind).Name(), message));
  }
  if (!CollectionOf(kind).discovered) {
    source.absent = true;
    return callbacks_.listed();
  }
  // It may have moved to another version, so nothing is decided until discovery has answered.
  source.served = false;
  questions_.clear();
  next_discovery_ = loop_.After(std::chrono::milliseconds(200), [this] { Discover(); });
}

void Sources::Discover() {
  discovered_.clear();
  questions_.clear();
  for (const Kind kind : AllKinds()) {
    Source& source = sources_[std::to_underlying(kind)];
    if (source.served) continue;
    source.watcher.reset();
    for (const std::string_view version : CollectionOf(kind).versions) discovered_.emplace(version, std::nullopt);
  }
  for (auto& entry : discovered_) {
    questions_.push_back(kube::DiscoverResources(transport_, entry.first, [this, &entry](auto names) {
      entry.second = std::move(names);
      if (std::ranges::all_of(discovered_, [](const auto& each) { return each.second.has_value(); })) OnDiscovered();
    }));
  }
}

void Sources::OnDiscovered() {
  for (const Kind kind : AllKinds()) {
    if (!Serves(kind)) Choose(kind);
  }
  next_discovery_ = loop_.After(discovery_pause_.Next(loop_), [this] { Discover(); });
  callbacks_.listed();
}

void Sources::Choose(Kind kind) {
  const Collection& collection = CollectionOf(kind);
  Source& source = sources_[std::to_underlying(kind)];
  for (const std::string_view version : collection.versions) {
    const Result<std::vector<std::string>>& names = discovered_.find(version)->second.value();
    if (!names) {
      if (!source.absent) LogWarning(fmt::format("waiting for discovery of {}: {}", version, names.error().message));
      return;
    }
    if (!Lists(*names, collection.plural)) continue;
    source.has_status = Lists(*names, fmt::format("{}/status", collection.plural));
    LogInfo(fmt::format("watching {} in {}", collection.plural, version));
    return Watch(kind, version);
  }
  if (!std::exchange(source.absent, true)) {
    LogInfo(fmt::format("the cluster does not serve {}; going on without", ResourceOf(kind).Name()));
  }
}

}  // namespace berth::scheduler
