#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>

#include "k8s/api/decode.h"
#include "k8s/api/storage.h"

namespace berth::api {
namespace {

// A disk type once built into Kubernetes, and now served by a CSI driver.
struct MigratedDisk {
  std::string_view field;
  std::string_view identity_field;
  std::string_view provisioner;
  std::string_view driver;
};

constexpr std::array<MigratedDisk, 5> kMigratedDisks = {{
    {"awsElasticBlockStore", "volumeID", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"},
    {"azureDisk", "diskURI", "kubernetes.io/azure-disk", "disk.csi.azure.com"},
    {"cinder", "volumeID", "kubernetes.io/cinder", "cinder.csi.openstack.org"},
    {"gcePersistentDisk", "pdName", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"},
    {"portworxVolume", "volumeID", "kubernetes.io/portworx-volume", "pxd.portworx.com"},
}};

std::optional<Quantity> DecodeOptionalAmount(Json json) {
  return json ? std::optional(DecodeAmount(json)) : std::nullopt;
}

// The annotation that came before spec.storageClassName still overrides it.
std::optional<std::string> DecodeClassName(Json spec, const Meta& meta) {
  if (const std::string* name = Find(meta.annotations, "volume.beta.kubernetes.io/storage-class")) return *name;
  const Json name = spec["storageClassName"];
  return name ? std::optional(name.String()) : std::nullopt;
}

NodeSelectorTerm DecodeTopologyTerm(Json json) {
  return {.expressions = DecodeEach(json["matchLabelExpressions"], [](Json expression) {
            return Requirement{.key = expression["key"].String(), .values = expression["values"].Strings()};
          })};
}

bool IsAnnotatedTrue(const Meta& meta, std::string_view key) {
  const std::string* value = Find(meta.annotations, key);
  return value != nullptr && *value == "true";
}

}  // namespace

std::string_view DriverOfDiskType(std::string_view disk_type) {
  const auto* const disk = std::ranges::find(kMigratedDisks, disk_type, &MigratedDisk::field);
  return disk == kMigratedDisks.end() ? std::string_view() : disk->driver;
}

PersistentVolume DecodePersistentVolume(Json json, Meta meta) {
  const Json spec = json["spec"];
  const std::string_view phase = json["status"]["phase"].View();
  PersistentVolume volume{.storage_class = DecodeClassName(spec, meta).value_or(""),
                          .attributes_class = spec["volumeAttributesClassName"].String(),
                          .capacity = DecodeAmount(spec["capacity"]["storage"]),
                          .access_modes = spec["accessModes"].Strings(),
                          .block = spec["volumeMode"].View() == "Block",
                          .node_affinity = DecodeNodeSelector(spec["nodeAffinity"]["required"]),
                          .driver = spec["csi"]["driver"].String(),
                          .handle = spec["csi"]["volumeHandle"].String(),
                          .available = phase.empty() || phase == "Available"};
  if (const Json claim = spec["claimRef"]) {
    volume.claim = {.ns = claim["namespace"].String(), .name = claim["name"].String(), .uid = claim["uid"].String()};
  }
  for (const MigratedDisk& disk : kMigratedDisks) {
    if (const Json source = spec[disk.field]) {
      volume.driver = disk.driver;
      volume.handle = source[disk.identity_field].String();
    }
  }
  volume.meta = std::move(meta);
  return volume;
}

PersistentVolumeClaim DecodePersistentVolumeClaim(Json json, Meta meta) {
  const Json spec = json["spec"];
  const std::string_view phase = json["status"]["phase"].View();
  PersistentVolumeClaim claim{.storage_class = DecodeClassName(spec, meta),
                              .attributes_class = spec["volumeAttributesClassName"].String(),
                              .request = DecodeOptionalAmount(spec["resources"]["requests"]["storage"]),
                              .access_modes = spec["accessModes"].Strings(),
                              .block = spec["volumeMode"].View() == "Block",
                              .selector = DecodeLabelSelector(spec["selector"]).value_or(LabelSelector()),
                              .volume = spec["volumeName"].String(),
                              .lost = phase == "Lost"};
  // The controller sets the annotation before the phase. A manifest may state only the phase.
  claim.bound = !claim.volume.empty() && (meta.annotations.contains("pv.kubernetes.io/bind-completed") ||
                                          (phase == "Bound" && meta.resource_version.empty()));
  if (const std::string* node = Find(meta.annotations, kSelectedNodeAnnotation)) claim.selected_node = *node;
  claim.meta = std::move(meta);
  return claim;
}

StorageClass DecodeStorageClass(Json json, Meta meta) {
  StorageClass storage_class{.provisioner = json["provisioner"].String(),
                             .waits_for_consumer = json["volumeBindingMode"].View() == "WaitForFirstConsumer",
                             .is_default = IsAnnotatedTrue(meta, "storageclass.kubernetes.io/is-default-class") ||
                                           IsAnnotatedTrue(meta, "storageclass.beta.kubernetes.io/is-default-class")};
  if (storage_class.provisioner == "kubernetes.io/no-provisioner") storage_class.provisioner.clear();
  for (const MigratedDisk& disk : kMigratedDisks) {
    if (storage_class.provisioner == disk.provisioner) storage_class.provisioner = disk.driver;
  }
  NodeSelector topologies{.terms = DecodeEach(json["allowedTopologies"], DecodeTopologyTerm)};
  if (!topologies.terms.empty()) storage_class.allowed_topologies = std::move(topologies);
  storage_class.meta = std::move(meta);
  return storage_class;
}

CsiNode DecodeCsiNode(Json json, Meta meta) {
  CsiNode node{.meta = std::move(meta)};
  for (const Json& driver : json["spec"]["drivers"].Items()) {
    const std::string name = driver["name"].String();
    if (name.empty()) driver["name"].Reject("is required");
    if (const Json count = driver["allocatable"]["count"]) node.limits[name] = DecodeInt32(count);
  }
  return node;
}

CsiDriver DecodeCsiDriver(Json json, Meta meta) {
  return {.meta = std::move(meta), .reports_capacity = json["spec"]["storageCapacity"].Bool()};
}

CsiStorageCapacity DecodeCsiStorageCapacity(Json json, Meta meta) {
  const Json largest = json["maximumVolumeSize"];
  return {.meta = std::move(meta),
          .storage_class = json["storageClassName"].String(),
          .nodes = DecodeLabelSelector(json["nodeTopology"]),
          .capacity = DecodeOptionalAmount(json["capacity"]),
          .largest_volume = DecodeOptionalAmount(largest ? largest : json["capacity"])};
}

VolumeAttachment DecodeVolumeAttachment(Json json, Meta meta) {
  const Json spec = json["spec"];
  return {.meta = std::move(meta),
          .driver = spec["attacher"].String(),
          .node = spec["nodeName"].String(),
          .volume = spec["source"]["persistentVolumeName"].String()};
}

}  // namespace berth::api
