#include "core/constraints/claim_binder.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace berth::core {
namespace {

constexpr std::string_view kProvisionedElsewhere = "a claim's volume is being provisioned for another node";
constexpr std::string_view kReservedElsewhere = "out of reach of the volume reserved for a claim";

Quantity SizeOf(const api::PersistentVolumeClaim& claim) { return claim.request.value_or(Quantity()); }

bool SpansNodes(const api::PersistentVolumeClaim& claim) {
  return std::ranges::any_of(claim.access_modes,
                             [](const std::string& mode) { return mode == "ReadWriteMany" || mode == "ReadOnlyMany"; });
}

// What even a volume that is reserved for the claim must meet.
bool CanHold(const api::PersistentVolume& volume, const api::PersistentVolumeClaim& claim) {
  return volume.capacity >= SizeOf(claim) && volume.block == claim.block &&
         volume.attributes_class == claim.attributes_class && !volume.meta.deleted;
}

bool Suits(const api::PersistentVolume& volume, const api::PersistentVolumeClaim& claim) {
  const auto offered = [&](const std::string& mode) {
    return std::ranges::find(volume.access_modes, mode) != volume.access_modes.end();
  };
  return CanHold(volume, claim) && std::ranges::all_of(claim.access_modes, offered) &&
         api::Matches(claim.selector, volume.meta.labels);
}

bool IsSmaller(const api::PersistentVolume& a, const api::PersistentVolume* b) {
  return b == nullptr || std::tie(a.capacity, a.meta.name) < std::tie(b->capacity, b->meta.name);
}

}  // namespace

void ClaimBinder::Choose(const VolumeBinding& binding, NodeId node) {
  const std::string key = binding.claim.key();
  choices_by_claim_[key].push_back({.binding = binding, .node = node});
  if (!binding.volume.empty()) claims_by_chosen_volume_[binding.volume].push_back(binding.claim);
  ClaimChanged(key);
}

void ClaimBinder::Unchoose(const VolumeBinding& binding, NodeId node) {
  const std::string key = binding.claim.key();
  EraseOne(choices_by_claim_, key, {.binding = binding, .node = node});
  if (!binding.volume.empty()) EraseOne(claims_by_chosen_volume_, binding.volume, binding.claim);
  ClaimChanged(key);
}

void ClaimBinder::ClaimChanged(const std::string& key) {
  promises_by_claim_.erase(key);
  const api::PersistentVolumeClaim* claim = catalog_.Claim(key);
  if (claim == nullptr || !claim->volume.empty()) return;
  const Choice* choice = ChoiceFor(*claim);
  const api::StorageClass* storage_class = catalog_.ClassOf(*claim);
  if (choice == nullptr || !choice->binding.volume.empty() || storage_class == nullptr) return;
  promises_by_claim_[key] = {.storage_class = storage_class->meta.name, .size = SizeOf(*claim), .node = choice->node};
}

Result<VolumePlan, std::string_view> ClaimBinder::Plan(std::vector<const api::PersistentVolumeClaim*> claims,
                                                       NodeId node) const {
  std::ranges::stable_sort(claims, {}, [](const api::PersistentVolumeClaim* claim) { return SizeOf(*claim); });
  VolumePlan plan;
  for (const api::PersistentVolumeClaim* claim : claims) {
    Verdict binding = Decide(*claim, node, plan);
    if (!binding) return std::unexpected(binding.error());
    plan.push_back(*std::move(binding));
  }
  return plan;
}

const ClaimBinder::Choice* ClaimBinder::ChoiceFor(const api::PersistentVolumeClaim& claim) const {
  const Choice* first = nullptr;
  for (const Choice& choice : ValuesAt(choices_by_claim_, claim.meta.key())) {
    const VolumeBinding& binding = choice.binding;
    if (binding.claim.uid != claim.meta.uid) continue;
    if (!binding.volume.empty() || binding.selected_node == nodes_[choice.node.index()]->meta.name) return &choice;
    if (first == nullptr) first = &choice;
  }
  return first;
}

bool ClaimBinder::IsChosen(const api::PersistentVolume& volume) const {
  // A choice lapses once its claim is gone, or bound to something else.
  return std::ranges::any_of(ValuesAt(claims_by_chosen_volume_, volume.meta.name), [&](const api::Ref& ref) {
    const api::PersistentVolumeClaim* claim = catalog_.Claim(ref.key());
    return claim != nullptr && claim->meta.uid == ref.uid &&
           (claim->volume.empty() || claim->volume == volume.meta.name);
  });
}

ClaimBinder::Verdict ClaimBinder::Decide(const api::PersistentVolumeClaim& claim, NodeId node,
                                         const VolumePlan& so_far) const {
  const api::Node& machine = *nodes_[node.index()];
  const api::StorageClass* storage_class = catalog_.ClassOf(claim);
  if (storage_class == nullptr) return std::unexpected("a claim's storage class does not exist");
  const Choice* choice = ChoiceFor(claim);

  if (!claim.selected_node.empty()) {
    // With no pod placed for the selected node, waiting for the volume costs nothing and saves a guess.
    const bool placed = choice != nullptr && choice->binding.selected_node == claim.selected_node;
    if (!placed && claim.selected_node != machine.meta.name) return std::unexpected(kProvisionedElsewhere);
    return Provision(claim, *storage_class, node, claim.selected_node);
  }
  if (const api::PersistentVolume* reserved = ReservedVolume(claim, *storage_class)) {
    if (!Reaches(machine, *reserved)) return std::unexpected(kReservedElsewhere);
    return VolumeBinding{.claim = claim.meta.ref(), .volume = reserved->meta.name};
  }
  if (choice != nullptr) {
    const VolumeBinding& binding = choice->binding;
    if (binding.volume.empty()) return Provision(claim, *storage_class, node, binding.selected_node);
    const api::PersistentVolume* chosen = catalog_.Volume(binding.volume);
    if (chosen == nullptr || chosen->claim || !Reaches(machine, *chosen)) return std::unexpected(kReservedElsewhere);
    return binding;
  }
  if (const api::PersistentVolume* free = SmallestFreeVolume(claim, *storage_class, node, so_far)) {
    return VolumeBinding{.claim = claim.meta.ref(), .volume = free->meta.name};
  }
  return Provision(claim, *storage_class, node, machine.meta.name);
}

const api::PersistentVolume* ClaimBinder::ReservedVolume(const api::PersistentVolumeClaim& claim,
                                                         const api::StorageClass& storage_class) const {
  const api::PersistentVolume* best = nullptr;
  for (const api::PersistentVolume* volume : catalog_.ReservedFor(claim.meta)) {
    if (volume->IsFor(claim.meta) && volume->storage_class == storage_class.meta.name && CanHold(*volume, claim) &&
        IsSmaller(*volume, best)) {
      best = volume;
    }
  }
  return best;
}

const api::PersistentVolume* ClaimBinder::SmallestFreeVolume(const api::PersistentVolumeClaim& claim,
                                                             const api::StorageClass& storage_class, NodeId node,
                                                             const VolumePlan& so_far) const {
  const api::PersistentVolume* best = nullptr;
  for (const api::PersistentVolume* volume : catalog_.FreeVolumes(storage_class.meta.name, *nodes_[node.index()])) {
    if (IsSmaller(*volume, best) && Suits(*volume, claim) && !IsChosen(*volume) &&
        std::ranges::find(so_far, volume->meta.name, &VolumeBinding::volume) == so_far.end()) {
      best = volume;
    }
  }
  return best;
}

ClaimBinder::Verdict ClaimBinder::Provision(const api::PersistentVolumeClaim& claim,
                                            const api::StorageClass& storage_class, NodeId node,
                                            const std::string& selected_node) const {
  const api::Node& machine = *nodes_[node.index()];
  const bool here = selected_node == machine.meta.name;
  if (!here && !SpansNodes(claim)) return std::unexpected(kProvisionedElsewhere);
  if (storage_class.provisioner.empty()) return std::unexpected("no available persistent volume suits a claim");
  if (storage_class.allowed_topologies &&
      !api::Matches(*storage_class.allowed_topologies, machine.meta.name, machine.meta.labels)) {
    return std::unexpected("outside the allowed topologies of a claim's storage class");
  }
  const api::CsiDriver* driver = catalog_.Driver(storage_class.provisioner);
  if (here && claim.request && driver != nullptr && driver->reports_capacity &&
      std::ranges::none_of(catalog_.Capacities(storage_class.meta.name, machine),
                           [&](const api::CsiStorageCapacity* capacity) { return HasRoom(*capacity, claim); })) {
    return std::unexpected("too little storage capacity for a claim's volume");
  }
  return VolumeBinding{.claim = claim.meta.ref(), .selected_node = selected_node};
}

bool ClaimBinder::HasRoom(const api::CsiStorageCapacity& capacity, const api::PersistentVolumeClaim& claim) const {
  if (!capacity.largest_volume || capacity.largest_volume->Value() < SizeOf(claim).Value()) return false;
  if (!capacity.capacity || promises_by_claim_.contains(claim.meta.key())) return true;
  Quantity promised;
  for (const auto& [key, promise] : promises_by_claim_) {
    if (promise.storage_class == capacity.storage_class &&
        api::Matches(*capacity.nodes, nodes_[promise.node.index()]->meta.labels)) {
      promised += promise.size;
    }
  }
  // A driver that overcommits reports a largest volume above its capacity, and is taken at its word.
  return promised + SizeOf(claim) <= *capacity.capacity || *capacity.largest_volume > *capacity.capacity ||
         !promised.positive();
}

}  // namespace berth::core
