#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "k8s/api/pod.h"

// How a PodGroup describes the pods of its minimum before they exist. It is an annotation, because Volcano's CRD prunes
// unknown fields and Volcano ignores it:
//
//   {"version":1,"sets":[{"count":4,"pod":{"metadata":{...},"spec":{...}},"partition":{"label":"L","size":2}}]}
namespace berth::workload {

inline constexpr std::string_view kPodSets = "berth.dev/pod-sets";

// Pods that are alike, apart from the label that numbers their partitions.
template <typename Pod>
struct SetOf {
  int32_t count = 0;
  Pod pod;
  // If the label is not empty, pod i of the set has it with the value i / partition_size.
  std::string partition_label;
  int32_t partition_size = 1;
};

// Its pod is the JSON text of a pod or a pod template.
using PodSetText = SetOf<std::string>;
using PodSet = SetOf<api::Pod>;

// The annotation's value, with only the fields that bear on quota and nodes. The sets must together be the group's
// minimum: as many pods as minMember, with the labels and annotations that minTaskMember and subGroupPolicy look for.
Result<std::string> EncodePodSets(const std::vector<PodSetText>& sets);

// The pods are in namespace `ns`, and have no names. The error names the field and the cause.
Result<std::vector<PodSet>> DecodePodSets(std::string_view text, std::string_view ns);

}  // namespace berth::workload
