#include "k8s/api/object.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/check.h"
#include "k8s/api/decode.h"

namespace berth::api {
namespace {

enum class Scope : uint8_t { kCluster, kNamespace };

struct KnownType {
  Type type;
  Scope scope;
  Object (*decode)(Json json, Meta meta);
};

template <auto kDecode, auto... kArguments>
Object DecodeWith(Json json, Meta meta) {
  return kDecode(json, std::move(meta), kArguments...);
}

Workload DecodeWorkload(Json /*json*/, Meta meta) { return {.meta = std::move(meta)}; }

Workload DecodeBatchJob(Json json, Meta meta) {
  const Json spec = json["spec"];
  const int32_t parallelism = DecodeCount(spec["parallelism"], spec ? 1 : 0);
  const int32_t most = json["status"]["succeeded"].Int() > 0 ? 1 : DecodeCount(spec["completions"], parallelism);
  return {.meta = std::move(meta), .parallelism = std::min(parallelism, most)};
}

using enum Scope;
using enum DraLayout;

constexpr std::string_view kDraV1 = "resource.k8s.io/v1";
constexpr std::string_view kDraV1Beta2 = "resource.k8s.io/v1beta2";
constexpr std::string_view kDraV1Beta1 = "resource.k8s.io/v1beta1";

constexpr KnownType kKnownTypes[] = {
    {{"v1", "Pod"}, kNamespace, DecodeWith<DecodePod>},
    {{"v1", "Node"}, kCluster, DecodeWith<DecodeNode>},
    {{"v1", "Namespace"}, kCluster, DecodeWith<DecodeNamespace>},
    {{kDraV1, "ResourceClaim"}, kNamespace, DecodeWith<DecodeResourceClaim, kV1>},
    {{kDraV1Beta2, "ResourceClaim"}, kNamespace, DecodeWith<DecodeResourceClaim, kV1>},
    {{kDraV1Beta1, "ResourceClaim"}, kNamespace, DecodeWith<DecodeResourceClaim, kV1Beta1>},
    {{kDraV1, "ResourceSlice"}, kCluster, DecodeWith<DecodeResourceSlice, kV1>},
    {{kDraV1Beta2, "ResourceSlice"}, kCluster, DecodeWith<DecodeResourceSlice, kV1>},
    {{kDraV1Beta1, "ResourceSlice"}, kCluster, DecodeWith<DecodeResourceSlice, kV1Beta1>},
    {{kDraV1, "ResourceClaimTemplate"}, kNamespace, DecodeWith<DecodeResourceClaimTemplate, kV1>},
    {{kDraV1Beta2, "ResourceClaimTemplate"}, kNamespace, DecodeWith<DecodeResourceClaimTemplate, kV1>},
    {{kDraV1Beta1, "ResourceClaimTemplate"}, kNamespace, DecodeWith<DecodeResourceClaimTemplate, kV1Beta1>},
    {{kDraV1, "DeviceClass"}, kCluster, DecodeWith<DecodeDeviceClass>},
    {{kDraV1Beta2, "DeviceClass"}, kCluster, DecodeWith<DecodeDeviceClass>},
    {{kDraV1Beta1, "DeviceClass"}, kCluster, DecodeWith<DecodeDeviceClass>},
    {{kDraV1, "DeviceTaintRule"}, kCluster, DecodeWith<DecodeDeviceTaintRule>},
    {{kDraV1Beta2, "DeviceTaintRule"}, kCluster, DecodeWith<DecodeDeviceTaintRule>},
    {{"resource.k8s.io/v1alpha3", "DeviceTaintRule"}, kCluster, DecodeWith<DecodeDeviceTaintRule>},
    {{"scheduling.volcano.sh/v1beta1", "Queue"}, kCluster, DecodeWith<DecodeQueue>},
    {{"scheduling.volcano.sh/v1beta1", "PodGroup"}, kNamespace, DecodeWith<DecodePodGroup>},
    {kReservationType, kCluster, DecodeWith<DecodeReservation>},
    {{"scheduling.k8s.io/v1", "PriorityClass"}, kCluster, DecodeWith<DecodePriorityClass>},
    {{"node.k8s.io/v1", "RuntimeClass"}, kCluster, DecodeWith<DecodeRuntimeClass>},
    {{"policy/v1", "PodDisruptionBudget"}, kNamespace, DecodeWith<DecodeDisruptionBudget>},
    {{"apps/v1", "ReplicaSet"}, kNamespace, DecodeWith<DecodeWorkload>},
    {{"apps/v1", "StatefulSet"}, kNamespace, DecodeWith<DecodeWorkload>},
    {{"apps/v1", "DaemonSet"}, kNamespace, DecodeWith<DecodeWorkload>},
    {{"batch/v1", "Job"}, kNamespace, DecodeWith<DecodeBatchJob>},
    {{"v1", "PersistentVolume"}, kCluster, DecodeWith<DecodePersistentVolume>},
    {{"v1", "PersistentVolumeClaim"}, kNamespace, DecodeWith<DecodePersistentVolumeClaim>},
    {{"storage.k8s.io/v1", "StorageClass"}, kCluster, DecodeWith<DecodeStorageClass>},
    {{"storage.k8s.io/v1", "CSINode"}, kCluster, DecodeWith<DecodeCsiNode>},
    {{"storage.k8s.io/v1", "CSIDriver"}, kCluster, DecodeWith<DecodeCsiDriver>},
    {{"storage.k8s.io/v1", "CSIStorageCapacity"}, kNamespace, DecodeWith<DecodeCsiStorageCapacity>},
    {{"storage.k8s.io/v1", "VolumeAttachment"}, kCluster, DecodeWith<DecodeVolumeAttachment>},
    {{"topology.volcano.sh/v1alpha1", "HyperNode"}, kCluster, DecodeWith<DecodeHyperNode>},
    {{"topology.node.k8s.io/v1alpha2", "NodeResourceTopology"}, kCluster, DecodeWith<DecodeNodeResourceTopology>},
    {{"topology.node.k8s.io/v1alpha1", "NodeResourceTopology"}, kCluster, DecodeWith<DecodeNodeResourceTopology>},
    {{"resource.nvidia.com/v1beta1", "ComputeDomain"}, kNamespace, DecodeWith<DecodeComputeDomain>},
};

const KnownType* FindType(Type type) {
  const auto* found = std::ranges::find_if(kKnownTypes, [&](const KnownType& known) {
    return known.type.kind == type.kind && known.type.api_version == type.api_version;
  });
  return found == std::end(kKnownTypes) ? nullptr : found;
}

const KnownType& RequireType(Type type) {
  const KnownType* known = FindType(type);
  Check(known != nullptr, "only known types are decoded");
  return *known;
}

}  // namespace

const Meta& MetaOf(const Object& object) {
  return std::visit([](const auto& each) -> const Meta& { return each.meta; }, object);
}

Meta& MetaOf(Object& object) {
  return std::visit([](auto& each) -> Meta& { return each.meta; }, object);
}

std::string_view VarietyOf(const Object& object) {
  if (const auto* workload = std::get_if<Workload>(&object)) return workload->kind;
  const auto* group = std::get_if<PodGroup>(&object);
  return group != nullptr ? group->api_version.substr(0, group->api_version.find('/')) : "";
}

std::optional<Object> Blank(Type type) {
  if (FindType(type) == nullptr) return std::nullopt;
  return DecodeWithMeta(type, Json(), Meta());
}

std::vector<Type> KnownTypes() {
  std::vector<Type> types;
  for (const KnownType& known : kKnownTypes) types.push_back(known.type);
  return types;
}

bool IsNamespaced(Type type) { return RequireType(type).scope == kNamespace; }

Object DecodeWithMeta(Type type, Json json, Meta meta) {
  Object object = RequireType(type).decode(json, std::move(meta));
  if (auto* workload = std::get_if<Workload>(&object)) workload->kind = type.kind;
  return object;
}

Object DecodeOrThrow(Type type, Json json) {
  return DecodeWithMeta(type, json, DecodeMeta(json["metadata"], IsNamespaced(type) ? "default" : ""));
}

Result<Object> Decode(Type type, Json json) {
  try {
    return DecodeOrThrow(type, json);
  } catch (const FieldError& error) {
    return Fail(DescribeError(type.kind, json, error));
  }
}

}  // namespace berth::api
