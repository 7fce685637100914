#include "core/constraints/volumes.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <variant>

#include "base/check.h"
#include "base/string_map.h"
#include "core/constraints/attachments.h"
#include "core/constraints/claim_binder.h"
#include "core/constraints/storage_catalog.h"

namespace berth::core {
namespace {

bool IsClaim(const api::PodVolume& mount) { return mount.source != api::PodVolume::Source::kInlineDisk; }

// What keeps the pod from using the claim on any node, as text that reads on from the claim's name. Empty if nothing.
std::string ClaimProblem(const api::Pod& pod, const api::PodVolume& mount, const StorageCatalog& catalog) {
  const bool ephemeral = mount.source == api::PodVolume::Source::kEphemeralClaim;
  const api::PersistentVolumeClaim* claim = catalog.Claim(api::KeyOf(pod.meta.ns, mount.name));
  if (claim == nullptr) return ephemeral ? "has not been made from the pod's ephemeral volume yet" : "does not exist";
  if (claim->lost) return "has lost its volume " + claim->volume;
  if (claim->meta.deleted) return "is being deleted";
  if (ephemeral && (!claim->meta.controller || claim->meta.controller->uid != pod.meta.uid)) {
    return "has the name of the pod's ephemeral volume, but the pod does not own it";
  }
  if (claim->bound) {
    return catalog.Volume(claim->volume) != nullptr ? ""
                                                    : "is bound to volume " + claim->volume + ", which does not exist";
  }
  if (!claim->volume.empty()) return "is not bound to volume " + claim->volume + " yet";
  const api::StorageClass* storage_class = catalog.ClassOf(*claim);
  if (storage_class == nullptr) {
    const std::string name = claim->storage_class.value_or("");
    return name.empty() ? "is not bound, and has no storage class"
                        : "is not bound, and its storage class " + name + " does not exist";
  }
  if (storage_class->waits_for_consumer) return {};
  return "is not bound yet, and its storage class " + storage_class->meta.name + " binds immediately";
}

}  // namespace

struct Volumes::State {
  std::vector<std::shared_ptr<const api::Node>> nodes;
  // By node, only those that have volumes.
  std::vector<std::vector<const api::Pod*>> residents;
  // By the claim's key.
  StringTable<int32_t> mounts;
  StorageCatalog catalog;
  ClaimBinder binder{catalog, nodes};
};

Volumes::Volumes() : state_(std::make_unique<State>()) {}
Volumes::~Volumes() = default;

void Volumes::PutNode(NodeId id, std::shared_ptr<const api::Node> node) {
  if (id.index() >= state_->nodes.size()) {
    state_->nodes.resize(id.index() + 1);
    state_->residents.resize(id.index() + 1);
  }
  state_->nodes[id.index()] = std::move(node);
}

void Volumes::RemoveNode(NodeId id) { PutNode(id, nullptr); }

void Volumes::Put(api::Object object) {
  const std::string key = api::MetaOf(object).key();
  std::visit(
      [&](auto& typed) {
        if constexpr (requires { state_->catalog.Put(std::move(typed)); }) state_->catalog.Put(std::move(typed));
      },
      object);
  if (std::holds_alternative<api::PersistentVolumeClaim>(object)) state_->binder.ClaimChanged(key);
}

void Volumes::Erase(const api::Object& object) {
  const std::string key = api::MetaOf(object).key();
  const bool is_claim = std::holds_alternative<api::PersistentVolumeClaim>(object);
  std::visit(
      [&](const auto& typed) {
        if constexpr (requires { state_->catalog.Erase(typed); }) state_->catalog.Erase(typed);
      },
      object);
  if (is_claim) state_->binder.ClaimChanged(key);
}

void Volumes::Add(const api::Pod& pod, NodeId node, const VolumePlan& plan) {
  if (pod.spec.volumes.empty()) return;
  Check(node.index() < state_->residents.size(), "a pod is added to a known node");
  state_->residents[node.index()].push_back(&pod);
  for (const api::PodVolume& mount : pod.spec.volumes) {
    if (IsClaim(mount)) ++state_->mounts[api::KeyOf(pod.meta.ns, mount.name)];
  }
  for (const VolumeBinding& binding : plan) state_->binder.Choose(binding, node);
}

void Volumes::Remove(const api::Pod& pod, NodeId node, const VolumePlan& plan) {
  if (pod.spec.volumes.empty()) return;
  std::vector<const api::Pod*>& residents = state_->residents.at(node.index());
  const auto found = std::ranges::find(residents, &pod);
  Check(found != residents.end(), "a pod is removed from a node that it was added to");
  residents.erase(found);
  for (const api::PodVolume& mount : pod.spec.volumes) {
    if (!IsClaim(mount)) continue;
    const auto mounts = state_->mounts.find(api::KeyOf(pod.meta.ns, mount.name));
    if (--mounts->second == 0) state_->mounts.erase(mounts);
  }
  for (const VolumeBinding& binding : plan) state_->binder.Unchoose(binding, node);
}

Result<> Volumes::Ready(const api::Pod& pod) const {
  for (const api::PodVolume& mount : pod.spec.volumes) {
    if (!IsClaim(mount)) continue;
    const std::string problem = ClaimProblem(pod, mount, state_->catalog);
    if (!problem.empty()) return Fail("PersistentVolumeClaim " + api::KeyOf(pod.meta.ns, mount.name) + " " + problem);
  }
  return {};
}

Result<VolumePlan, std::string_view> Volumes::Fit(const api::Pod& pod, NodeId node) const {
  if (pod.spec.volumes.empty()) return {};
  constexpr std::string_view kNotReady = "a claim or its volume is missing";
  const StorageCatalog& catalog = state_->catalog;
  const api::Node& machine = *state_->nodes[node.index()];
  std::vector<const api::PersistentVolumeClaim*> unbound;
  for (const api::PodVolume& mount : pod.spec.volumes) {
    if (!IsClaim(mount)) continue;
    const std::string key = api::KeyOf(pod.meta.ns, mount.name);
    const api::PersistentVolumeClaim* claim = catalog.Claim(key);
    if (claim == nullptr) return std::unexpected(kNotReady);
    if (claim->single_pod() && state_->mounts.contains(key)) {
      return std::unexpected("another pod uses a ReadWriteOncePod claim of this one");
    }
    if (!claim->bound) {
      if (std::ranges::find(unbound, claim) == unbound.end()) unbound.push_back(claim);
      continue;
    }
    const api::PersistentVolume* volume = catalog.Volume(claim->volume);
    if (volume == nullptr) return std::unexpected(kNotReady);
    if (!Reaches(machine, *volume)) return std::unexpected("not matched by a bound volume's node affinity");
    // kube-scheduler reads no zone labels on the volume of an ephemeral claim.
    if (mount.source == api::PodVolume::Source::kClaim && !InZoneOf(machine, *volume)) {
      return std::unexpected("outside a bound volume's zone");
    }
  }
  const std::span<const api::Pod* const> residents = state_->residents[node.index()];
  if (DisksConflict(pod, residents)) return std::unexpected("another pod has mounted one of the pod's disks");
  if (ExceedsAttachLimit(pod, machine.meta.name, residents, catalog)) {
    return std::unexpected("at the CSI driver's limit of attached volumes");
  }
  return state_->binder.Plan(std::move(unbound), node);
}

const api::PersistentVolumeClaim* Volumes::FindClaim(std::string_view key) const { return state_->catalog.Claim(key); }

const api::PersistentVolume* Volumes::FindVolume(std::string_view name) const { return state_->catalog.Volume(name); }

}  // namespace berth::core
