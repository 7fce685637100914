#pragma once

#include <optional>
#include <string_view>
#include <variant>

#include "base/result.h"
#include "k8s/api/cluster.h"
#include "k8s/api/dra.h"
#include "k8s/api/json.h"
#include "k8s/api/pod.h"
#include "k8s/api/reservation.h"
#include "k8s/api/scheduling.h"
#include "k8s/api/storage.h"
#include "k8s/api/topology.h"

namespace berth::api {

// Any object that scheduling depends on, with only the fields that it reads.
using Object =
    std::variant<Node, Pod, Namespace, PriorityClass, RuntimeClass, DisruptionBudget, Workload, Queue, PodGroup,
                 DeviceClass, ResourceSlice, ResourceClaim, ResourceClaimTemplate, DeviceTaintRule, PersistentVolume,
                 PersistentVolumeClaim, StorageClass, CsiNode, CsiDriver, CsiStorageCapacity, VolumeAttachment,
                 HyperNode, NodeResourceTopology, ComputeDomain, Reservation>;

const Meta& MetaOf(const Object& object);
Meta& MetaOf(Object& object);

// What tells apart two objects of one alternative and one key: a Workload's kind, or a foreign PodGroup's API group.
std::string_view VarietyOf(const Object& object);

// An object of that type with no field set, or nothing if berth does not read the type.
std::optional<Object> Blank(Type type);

// Reads `json` as an object of that type, which Blank must know, and applies the API server's defaults. The type is
// given apart because the items of a list do not carry it. Throws FieldError.
Object DecodeOrThrow(Type type, Json json);

// As above. The error names the object, the field and the cause.
Result<Object> Decode(Type type, Json json);

}  // namespace berth::api
