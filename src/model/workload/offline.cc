#include "model/workload/offline.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "model/workload/adapters/adapter.h"
#include "model/workload/steps.h"

namespace berth::workload {
namespace {

// The objects of one cluster. Adding some leaves references to the others valid.
class OfflineStore {
 public:
  explicit OfflineStore(Instant now) : now_(now) {}

  void Put(api::Object object) {
    Key key = KeyOf(object);
    objects_.insert_or_assign(std::move(key), std::move(object));
  }

  // Adds a new object with its uid and creation time, unless the name is taken.
  void Create(api::Object object) {
    Key key = KeyOf(object);
    Stamp(key, object);
    objects_.try_emplace(std::move(key), std::move(object));
  }

  // The same, but adds a number to a name that is taken. Returns the name.
  std::string CreateUnderFreeName(api::Object object) {
    api::Meta& meta = api::MetaOf(object);
    const std::string stem = meta.name;
    for (int number = 2; objects_.contains(KeyOf(object)); ++number) meta.name = fmt::format("{}-{}", stem, number);
    std::string name = meta.name;
    Create(std::move(object));
    return name;
  }

  void StampAll() {
    for (auto& [key, object] : objects_) Stamp(key, object);
  }

  template <typename T>
  T* Get(std::string_view ns, std::string_view name, std::string_view variety = "") {
    api::Object* object = Find(objects_, Key(IndexOf<T>(), api::KeyOf(ns, name), variety));
    return object == nullptr ? nullptr : &std::get<T>(*object);
  }

  template <typename T>
  std::vector<T*> All() {
    std::vector<T*> all;
    const auto end = objects_.lower_bound(Key(IndexOf<T>() + 1, "", ""));
    for (auto at = objects_.lower_bound(Key(IndexOf<T>(), "", "")); at != end; ++at) {
      all.push_back(&std::get<T>(at->second));
    }
    return all;
  }

  void ErasePod(const api::Ref& pod) { objects_.erase(Key(IndexOf<api::Pod>(), pod.key(), "")); }

  std::vector<api::Object> Take() {
    std::vector<api::Object> objects;
    objects.reserve(objects_.size());
    for (auto& [key, object] : objects_) objects.push_back(std::move(object));
    return objects;
  }

 private:
  // The type, the object's key, and its variety.
  using Key = std::tuple<size_t, std::string, std::string>;

  template <typename T>
  static size_t IndexOf() {
    static const size_t index = api::Object(T()).index();
    return index;
  }

  static Key KeyOf(const api::Object& object) {
    return {object.index(), api::MetaOf(object).key(), std::string(api::VarietyOf(object))};
  }

  void Stamp(const Key& key, api::Object& object) const {
    api::Meta& meta = api::MetaOf(object);
    if (meta.uid.empty()) meta.uid = fmt::format("{}{}:{}", std::get<0>(key), std::get<2>(key), std::get<1>(key));
    if (meta.created == Instant()) meta.created = now_;
  }

  Instant now_;
  std::map<Key, api::Object> objects_;
};

// A workload whose pods, or whose ReplicaSets, are among the manifests has had its turn.
void CreateBatchedPods(OfflineStore& store, std::vector<api::PodBatch> batches) {
  using WorkloadKey = std::tuple<std::string, std::string, std::string>;
  std::map<WorkloadKey, api::PodBatch> due;
  for (api::PodBatch& batch : batches) {
    const api::Meta& meta = batch.workload.meta;
    const bool deployed = meta.controller && meta.controller->kind == "Deployment";
    WorkloadKey key(meta.ns, deployed ? "Deployment" : batch.workload.kind, meta.name);
    due[std::move(key)] = std::move(batch);
  }
  const auto drop_controller_of = [&](const api::Meta& meta) {
    if (meta.controller) due.erase({meta.ns, meta.controller->kind, meta.controller->name});
  };
  for (const api::Pod* pod : store.All<api::Pod>()) drop_controller_of(pod->meta);
  for (const api::Workload* workload : store.All<api::Workload>()) drop_controller_of(workload->meta);

  for (auto& [key, batch] : due) {
    store.Create(batch.workload);
    const api::Workload& workload =
        *store.Get<api::Workload>(batch.workload.meta.ns, batch.workload.meta.name, batch.workload.kind);
    for (api::Pod& pod : batch.pods) {
      pod.meta.controller = {.kind = workload.kind, .name = workload.meta.name, .uid = workload.meta.uid};
      store.CreateUnderFreeName(std::move(pod));
    }
  }
}

// An adapter's workload whose real pods are among the manifests has had its turn too.
void SettleAdaptedPods(OfflineStore& store) {
  std::vector<std::pair<api::Pod*, Membership>> made;
  std::set<std::pair<std::string_view, std::string>> had_their_turn;
  for (api::Pod* pod : store.All<api::Pod>()) {
    Membership member = MembershipOf(*pod, nullptr);
    if (member.adapter == nullptr) continue;
    if (pod->meta.controller && pod->meta.controller->kind == member.adapter->kind) {
      made.emplace_back(pod, std::move(member));
    } else {
      had_their_turn.emplace(member.adapter->kind, api::KeyOf(pod->meta.ns, member.workload));
    }
  }
  for (const auto& [pod, member] : made) {
    if (had_their_turn.contains({member.adapter->kind, api::KeyOf(pod->meta.ns, member.workload)})) {
      store.ErasePod(pod->meta.ref());
    } else if (member.adapter->mutate != nullptr) {
      member.adapter->mutate(*pod);
    }
  }
}

void CreateBuiltIns(OfflineStore& store) {
  store.Create(api::PriorityClass{.meta = {.name = "system-cluster-critical"}, .value = 2'000'000'000});
  store.Create(api::PriorityClass{.meta = {.name = "system-node-critical"}, .value = 2'000'001'000});
  store.Create(api::Queue{.meta = {.name = "root"}});
  store.Create(api::Queue{.meta = {.name = "default"}});
  for (const api::Pod* pod : store.All<api::Pod>()) {
    const std::string& ns = pod->meta.ns;
    if (store.Get<api::Namespace>("", ns) != nullptr) continue;
    store.Create(api::Namespace{.meta = {.name = ns, .labels = {{"kubernetes.io/metadata.name", ns}}}});
  }
}

// A manifest may leave a running pod's uid out and yet name one in its claim, which would then look abandoned.
void AdoptReservedUids(OfflineStore& store) {
  for (const api::ResourceClaim* claim : store.All<api::ResourceClaim>()) {
    for (const api::Consumer& consumer : claim->reserved_for) {
      auto* pod = consumer.is_pod() ? store.Get<api::Pod>(claim->meta.ns, consumer.name) : nullptr;
      if (pod != nullptr && pod->meta.uid.empty()) pod->meta.uid = consumer.uid;
    }
  }
}

// Completes the references that name a pod without its uid.
void FillPodUids(OfflineStore& store) {
  const auto fill = [&](const api::Meta& from, const std::string& name, std::string& uid) {
    const auto* pod = store.Get<api::Pod>(from.ns, name);
    if (pod != nullptr && uid.empty()) uid = pod->meta.uid;
  };
  const auto fill_owner = [&](api::Meta& meta) {
    if (meta.controller && meta.controller->kind == "Pod") fill(meta, meta.controller->name, meta.controller->uid);
  };
  for (api::ResourceClaim* claim : store.All<api::ResourceClaim>()) {
    fill_owner(claim->meta);
    for (api::Consumer& consumer : claim->reserved_for) {
      if (consumer.is_pod()) fill(claim->meta, consumer.name, consumer.uid);
    }
  }
  for (api::PersistentVolumeClaim* claim : store.All<api::PersistentVolumeClaim>()) fill_owner(claim->meta);
}

// Of several defaults, an API server takes the lowest.
const api::PriorityClass* DefaultPriorityClass(OfflineStore& store) {
  const api::PriorityClass* lowest = nullptr;
  for (const api::PriorityClass* each : store.All<api::PriorityClass>()) {
    if (each->global_default && (lowest == nullptr || each->value < lowest->value)) lowest = each;
  }
  return lowest;
}

Result<> ResolvePriority(OfflineStore& store, const api::PriorityClass* fallback, api::PodSpec& spec) {
  if (spec.priority) return {};
  spec.priority = 0;
  const auto* chosen = spec.priority_class.empty() ? fallback : store.Get<api::PriorityClass>("", spec.priority_class);
  if (chosen == nullptr) {
    if (spec.priority_class.empty()) return {};
    return Fail(fmt::format("spec.priorityClassName: there is no PriorityClass \"{}\"", spec.priority_class));
  }
  spec.priority_class = chosen->meta.name;
  spec.priority = chosen->value;
  spec.never_preempts = spec.never_preempts || chosen->never_preempts;
  return {};
}

Result<> ResolveRuntimeClass(OfflineStore& store, api::PodSpec& spec) {
  if (spec.runtime_class.empty()) return {};
  const auto* runtime = store.Get<api::RuntimeClass>("", spec.runtime_class);
  if (runtime == nullptr) {
    return Fail(fmt::format("spec.runtimeClassName: there is no RuntimeClass \"{}\"", spec.runtime_class));
  }
  if (!runtime->overhead.empty()) spec.overhead = runtime->overhead;
  std::vector<api::Toleration>& tolerations = spec.node_rules.tolerations;
  for (const api::Toleration& toleration : runtime->tolerations) {
    if (std::ranges::find(tolerations, toleration) == tolerations.end()) tolerations.push_back(toleration);
  }
  for (const auto& [key, value] : runtime->node_selector) {
    if (spec.node_rules.selector.emplace(key, value).first->second != value) {
      return Fail(fmt::format(R"(spec.nodeSelector.{}: RuntimeClass "{}" needs "{}")", key, spec.runtime_class, value));
    }
  }
  return {};
}

void ApplyLimitRange(const api::LimitRange& range, api::PodSpec& spec) {
  bool guaranteed = spec.pod_requests.empty();
  for (api::Container& container : spec.containers) {
    for (const std::string_view name : {"cpu", "memory"}) {
      const Quantity* limit = Find(range.limits, name);
      const Quantity* request =
          container.requests.contains(name) ? Find(container.requests, name) : Find(range.requests, name);
      guaranteed = guaranteed && limit != nullptr && request != nullptr && *limit == *request;
    }
    container.requests.insert(range.requests.begin(), range.requests.end());
  }
  spec.guaranteed = spec.guaranteed || guaranteed;
}

void ApplyLimitRanges(OfflineStore& store, const std::vector<api::LimitRange>& ranges) {
  StringMap<StringMap<const api::LimitRange*>> by_namespace;
  for (const api::LimitRange& range : ranges) by_namespace[range.ref.ns][range.ref.name] = &range;
  for (api::Pod* pod : store.All<api::Pod>()) {
    const auto* own = Find(by_namespace, pod->meta.ns);
    if (own == nullptr || !pod->meta.resource_version.empty()) continue;
    for (const auto& [name, range] : *own) ApplyLimitRange(*range, pod->spec);
  }
}

void AddDefaultTolerations(std::vector<api::Toleration>& tolerations) {
  constexpr int64_t kDefaultSeconds = 300;
  for (const char* key : {"node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"}) {
    const bool stated = std::ranges::any_of(tolerations, [&](const api::Toleration& each) {
      return (each.key.empty() || each.key == key) && (each.effect.empty() || each.effect == "NoExecute");
    });
    if (!stated) tolerations.push_back({.key = key, .op = "Exists", .effect = "NoExecute", .seconds = kDefaultSeconds});
  }
}

// A pod that already has a node is never rejected, because it takes room there whatever is missing.
std::vector<OfflineCluster::Rejection> AdmitPods(OfflineStore& store) {
  const api::PriorityClass* fallback = DefaultPriorityClass(store);
  std::vector<OfflineCluster::Rejection> rejections;
  for (api::Pod* pod : store.All<api::Pod>()) {
    const bool stored = !pod->meta.resource_version.empty();
    Result<> admitted = ResolvePriority(store, fallback, pod->spec);
    if (stored) continue;
    AddDefaultTolerations(pod->spec.node_rules.tolerations);
    if (Result<> runtime = ResolveRuntimeClass(store, pod->spec); !runtime) admitted = std::move(runtime);
    if (admitted || !pod->spec.node_name.empty()) continue;
    rejections.push_back({.pod = std::move(*pod), .cause = admitted.error().message});
    store.ErasePod(rejections.back().pod.meta.ref());
  }
  return rejections;
}

bool AwaitsNode(const api::Pod& pod) { return pod.spec.node_name.empty() && !pod.finished() && !pod.meta.deleted; }

constexpr std::string_view kPodClaimAnnotation = "resource.kubernetes.io/pod-claim-name";

api::ResourceClaim ClaimFor(const api::Pod& pod, const api::PodClaim& entry, const api::ResourceClaimTemplate& source) {
  return {.meta = {.ns = pod.meta.ns,
                   .name = pod.meta.name + "-" + entry.name,
                   .annotations = {{std::string(kPodClaimAnnotation), entry.name}},
                   .controller = api::Owner{.kind = "Pod", .name = pod.meta.name, .uid = pod.meta.uid}},
          .spec = source.spec};
}

// The template that a ComputeDomain's controller would have made.
void MakeChannelTemplates(OfflineStore& store) {
  const api::DeviceAsk channel{.device_class = "compute-domain-default-channel.nvidia.com", .count = 1};
  for (const api::ComputeDomain* domain : store.All<api::ComputeDomain>()) {
    if (domain->claim_template.empty()) continue;
    store.Create(api::ResourceClaimTemplate{.meta = {.ns = domain->meta.ns, .name = domain->claim_template},
                                            .spec = {.requests = {{.name = "channel", .alternatives = {channel}}}}});
  }
}

// Members whose entry equals one of their PodGroup's share a claim, which the group owns.
void MakeGroupClaims(OfflineStore& store) {
  std::map<GangKey, const api::PodGroup*> groups;
  for (const api::PodGroup* group : store.All<api::PodGroup>()) {
    if (!group->spec.claims.empty()) groups[KeyOfGroup(*group)] = group;
  }
  if (groups.empty()) return;
  // By the group's uid and the entry's name.
  std::map<std::pair<std::string, std::string>, std::string> made;
  for (const api::ResourceClaim* claim : store.All<api::ResourceClaim>()) {
    for (const auto& [key, entry] : claim->meta.annotations) {
      if (claim->meta.controller && key.ends_with("-claim-name"))
        made[{claim->meta.controller->uid, entry}] = claim->meta.name;
    }
  }
  for (api::Pod* pod : store.All<api::Pod>()) {
    const api::PodGroup* const* found = Find(groups, MembershipOf(*pod, nullptr).gang);
    if (found == nullptr || !AwaitsNode(*pod)) continue;
    const api::Meta& group = (*found)->meta;
    for (api::PodClaim& entry : pod->spec.claims) {
      const auto* source = store.Get<api::ResourceClaimTemplate>(group.ns, entry.template_name);
      if (source == nullptr || std::ranges::count((*found)->spec.claims, entry) == 0) continue;
      std::string& name = made[{group.uid, entry.name}];
      if (name.empty()) {
        name = store.CreateUnderFreeName(
            api::ResourceClaim{.meta = {.ns = group.ns,
                                        .name = group.name + "-" + entry.name,
                                        .controller = api::Owner{"PodGroup", group.name, group.uid}},
                               .spec = source->spec});
      }
      entry.claim_name = name;
    }
  }
}

void MakeClaimsFromTemplates(OfflineStore& store) {
  // Claims that a cluster has made, by their pod's uid and entry, in case the pod's status does not show them.
  std::map<std::pair<std::string, std::string>, std::string> made;
  for (const api::ResourceClaim* claim : store.All<api::ResourceClaim>()) {
    const std::string* entry = Find(claim->meta.annotations, kPodClaimAnnotation);
    if (entry != nullptr && claim->meta.controller) made[{claim->meta.controller->uid, *entry}] = claim->meta.name;
  }
  for (api::Pod* pod : store.All<api::Pod>()) {
    for (api::PodClaim& entry : pod->spec.claims) {
      if (!entry.claim_name.empty() || entry.skipped) continue;
      const auto* source = store.Get<api::ResourceClaimTemplate>(pod->meta.ns, entry.template_name);
      if (const std::string* name = Find(made, std::pair(pod->meta.uid, entry.name))) {
        entry.claim_name = *name;
      } else if (source != nullptr && AwaitsNode(*pod)) {
        entry.claim_name = store.CreateUnderFreeName(ClaimFor(*pod, entry, *source));
      }
    }
  }
}

void MakeEphemeralClaims(OfflineStore& store, std::vector<api::PersistentVolumeClaim> claims) {
  // A later pod's come first, as it replaces an earlier one of its name.
  std::ranges::reverse(claims);
  std::ranges::stable_sort(claims, {}, [](const api::PersistentVolumeClaim& claim) { return claim.meta.controller; });
  for (api::PersistentVolumeClaim& claim : claims) {
    const auto* pod = claim.meta.controller ? store.Get<api::Pod>(claim.meta.ns, claim.meta.controller->name) : nullptr;
    if (pod != nullptr && AwaitsNode(*pod)) store.Create(std::move(claim));
  }
}

// Of several defaults, an API server takes the newest.
void AssignDefaultStorageClass(OfflineStore& store) {
  const api::StorageClass* newest = nullptr;
  for (const api::StorageClass* each : store.All<api::StorageClass>()) {
    if (each->is_default && (newest == nullptr || each->meta.created > newest->meta.created)) newest = each;
  }
  if (newest == nullptr) return;
  for (api::PersistentVolumeClaim* claim : store.All<api::PersistentVolumeClaim>()) {
    if (!claim->storage_class && claim->volume.empty()) claim->storage_class = newest->meta.name;
  }
}

}  // namespace

OfflineCluster ApplyOffline(api::Manifests manifests, Instant now, Steps steps) {
  if (steps == Steps::kFirst)
    std::erase_if(manifests.objects, [](const api::Object& each) { return StepOf(each) > 0; });
  OfflineStore store(now);
  // A real pod replaces one of its name that an adapter has made, whichever comes first.
  std::ranges::stable_partition(manifests.objects, [](const api::Object& object) {
    const std::optional<api::Owner>& owner = api::MetaOf(object).controller;
    return owner && owner->uid.empty() && std::ranges::any_of(Adapters(), [&](const Adapter& each) {
             return each.expand != nullptr && each.kind == owner->kind;
           });
  });
  for (api::Object& object : manifests.objects) store.Put(std::move(object));
  AdoptReservedUids(store);
  store.StampAll();
  CreateBatchedPods(store, std::move(manifests.batches));
  SettleAdaptedPods(store);
  CreateBuiltIns(store);
  ApplyLimitRanges(store, manifests.limit_ranges);
  std::vector<OfflineCluster::Rejection> rejections = AdmitPods(store);
  MakeEphemeralClaims(store, std::move(manifests.ephemeral_claims));
  FillPodUids(store);
  MakeChannelTemplates(store);
  MakeGroupClaims(store);
  MakeClaimsFromTemplates(store);
  AssignDefaultStorageClass(store);
  return {.objects = store.Take(), .rejections = std::move(rejections)};
}

}  // namespace berth::workload
