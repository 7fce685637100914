#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "k8s/api/object.h"

// The parts of DecodeOrThrow, for other readers of objects. All throw FieldError, and read an absent value as empty.
namespace berth::api {

// "Kind name: field: cause" for an error inside `object`, less the parts that are unknown. Never throws.
std::string DescribeError(std::string_view kind, Json object, const FieldError& error);

// From a `metadata` field. `default_namespace` is empty for a cluster-scoped kind, which never has a namespace.
Meta DecodeMeta(Json metadata, std::string_view default_namespace);
Labels DecodeLabels(Json json);
// Reads an empty string as absent, as Kubernetes does where a field has a default.
std::string DecodeString(Json json, std::string_view fallback);
// The same, but a value that is none of `choices` is doubted.
std::string DecodeChoice(Json json, std::string_view fallback, std::initializer_list<std::string_view> choices);
// Doubts a field of `json` that belongs `where`, one level away.
void DoubtMisplaced(Json json, std::initializer_list<std::string_view> keys, std::string_view where);
// A negative amount is doubted, and read as zero.
Quantity DecodeAmount(Json json);
ResourceList DecodeResourceList(Json json);
// Saturates.
int32_t DecodeInt32(Json json, int32_t fallback = 0);
// A negative count is doubted, and read as zero.
int32_t DecodeCount(Json json, int32_t fallback = 0);
Condition DecodeCondition(Json json);
Taint DecodeTaint(Json json);
Toleration DecodeToleration(Json json);
// An absent selector is nullopt.
std::optional<LabelSelector> DecodeLabelSelector(Json json);
std::optional<NodeSelector> DecodeNodeSelector(Json json);
NodeSelectorTerm DecodeNodeSelectorTerm(Json json);

// `decode` of each item of an array.
template <typename Decoder>
auto DecodeEach(Json array, Decoder decode) {
  std::vector<decltype(decode(array))> result;
  const std::vector<Json> items = array.Items();
  result.reserve(items.size());
  for (const Json& item : items) result.push_back(decode(item));
  return result;
}

// Reads a pod's node selector, affinity, tolerations and spread constraints from `spec`. `pod` has its metadata.
void DecodePlacementRules(Json spec, Pod& pod);

// Every type that Blank knows, which the two functions below require.
std::vector<Type> KnownTypes();
bool IsNamespaced(Type type);
Object DecodeWithMeta(Type type, Json json, Meta meta);

// Each takes the whole object, and its metadata already decoded.
Pod DecodePod(Json json, Meta meta);

Node DecodeNode(Json json, Meta meta);
Namespace DecodeNamespace(Json json, Meta meta);
PriorityClass DecodePriorityClass(Json json, Meta meta);
RuntimeClass DecodeRuntimeClass(Json json, Meta meta);
DisruptionBudget DecodeDisruptionBudget(Json json, Meta meta);

Queue DecodeQueue(Json json, Meta meta);
PodGroup DecodePodGroup(Json json, Meta meta);
PodGroupStatus DecodePodGroupStatus(Json status);
Reservation DecodeReservation(Json json, Meta meta);

// v1beta1 nests devices and requests differently from the later versions.
enum class DraLayout : uint8_t { kV1, kV1Beta1 };

DeviceClass DecodeDeviceClass(Json json, Meta meta);
DeviceTaintRule DecodeDeviceTaintRule(Json json, Meta meta);
ResourceSlice DecodeResourceSlice(Json json, Meta meta, DraLayout layout);
ResourceClaim DecodeResourceClaim(Json json, Meta meta, DraLayout layout);
ResourceClaimTemplate DecodeResourceClaimTemplate(Json json, Meta meta, DraLayout layout);

PersistentVolume DecodePersistentVolume(Json json, Meta meta);
PersistentVolumeClaim DecodePersistentVolumeClaim(Json json, Meta meta);
StorageClass DecodeStorageClass(Json json, Meta meta);
CsiNode DecodeCsiNode(Json json, Meta meta);
CsiDriver DecodeCsiDriver(Json json, Meta meta);
CsiStorageCapacity DecodeCsiStorageCapacity(Json json, Meta meta);
VolumeAttachment DecodeVolumeAttachment(Json json, Meta meta);

HyperNode DecodeHyperNode(Json json, Meta meta);
NodeResourceTopology DecodeNodeResourceTopology(Json json, Meta meta);
ComputeDomain DecodeComputeDomain(Json json, Meta meta);

}  // namespace berth::api
