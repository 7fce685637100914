#include "core/constraints/attachments.h"

#include <algorithm>
#include <compare>
#include <set>
#include <string>

namespace berth::core {
namespace {

// One volume, as its driver counts it.
struct Attachable {
  std::string_view driver;
  // Set only where a claim stands for a volume that it does not have yet.
  std::string_view ns;
  std::string_view name;

  auto operator<=>(const Attachable&) const = default;
};

bool Excludes(const api::PodVolume& a, const api::PodVolume& b) {
  if (a.source != api::PodVolume::Source::kInlineDisk || a.disk_type != b.disk_type || a.name != b.name) return false;
  if (a.disk_type == "awsElasticBlockStore") return true;
  const bool shared_by_readers = a.disk_type == "gcePersistentDisk" || a.disk_type == "iscsi" || a.disk_type == "rbd";
  return shared_by_readers && !(a.read_only && b.read_only);
}

// Its driver is empty if none counts it.
Attachable AttachableOf(const api::Pod& pod, const api::PodVolume& mount, const StorageCatalog& catalog) {
  if (mount.source == api::PodVolume::Source::kInlineDisk) {
    return {.driver = api::DriverOfDiskType(mount.disk_type), .name = mount.name};
  }
  const api::PersistentVolumeClaim* claim = catalog.Claim(api::KeyOf(pod.meta.ns, mount.name));
  if (claim == nullptr) return {};
  if (const api::PersistentVolume* volume = catalog.Volume(claim->volume)) {
    return {.driver = volume->driver, .name = volume->handle};
  }
  const api::StorageClass* storage_class = catalog.ClassOf(*claim);
  if (storage_class == nullptr) return {};
  return {.driver = storage_class->provisioner, .ns = claim->meta.ns, .name = claim->meta.name};
}

}  // namespace

bool DisksConflict(const api::Pod& pod, std::span<const api::Pod* const> residents) {
  for (const api::PodVolume& mount : pod.spec.volumes) {
    if (mount.source != api::PodVolume::Source::kInlineDisk) continue;
    for (const api::Pod* other : residents) {
      if (std::ranges::any_of(other->spec.volumes, [&](const auto& held) { return Excludes(held, mount); }))
        return true;
    }
  }
  return false;
}

bool ExceedsAttachLimit(const api::Pod& pod, std::string_view node, std::span<const api::Pod* const> residents,
                        const StorageCatalog& catalog) {
  const api::CsiNode* csi_node = catalog.CsiNode(node);
  if (csi_node == nullptr) return false;
  const auto collect = [&](const api::Pod& user, std::set<Attachable>& volumes) {
    for (const api::PodVolume& mount : user.spec.volumes) {
      const Attachable volume = AttachableOf(user, mount, catalog);
      if (csi_node->limits.contains(volume.driver)) volumes.insert(volume);
    }
  };
  std::set<Attachable> brought;
  collect(pod, brought);
  if (brought.empty()) return false;

  std::set<Attachable> attached;
  for (const api::Pod* other : residents) collect(*other, attached);
  std::erase_if(brought, [&](const Attachable& volume) { return attached.contains(volume); });
  // An attachment that outlives its pod holds a slot. As in kube-scheduler, the next pod to use it needs another.
  for (const api::VolumeAttachment* attachment : catalog.AttachmentsOn(node)) {
    const api::PersistentVolume* volume = catalog.Volume(attachment->volume);
    if (volume != nullptr && !volume->driver.empty()) {
      attached.insert({.driver = attachment->driver, .name = volume->handle});
    }
  }
  return std::ranges::any_of(csi_node->limits, [&](const auto& limit) {
    const std::string_view driver = limit.first;
    const auto added = std::ranges::count(brought, driver, &Attachable::driver);
    return added > 0 && added + std::ranges::count(attached, driver, &Attachable::driver) > limit.second;
  });
}

}  // namespace berth::core
