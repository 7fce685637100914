#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "k8s/api/json.h"
#include "k8s/api/pod.h"

// For adapters whose workloads have pod templates. What reads JSON throws FieldError.
namespace berth::workload {

// As a pod with no name and no volumes, whose claims may be made along with the real pods.
api::Pod DecodeTemplate(api::Json pod_template, const api::Meta& workload);

// Refuses a workload that would make more pods, or more text, than a plan can hold.
void RejectTooManyPods(api::Json where, int64_t pods, size_t bytes_each);

// The JSON of a pod that is made from the template, with these labels and annotations added. Its controller is the
// workload itself, which tells it from a real one.
std::string PodFromTemplate(api::Json pod_template, std::string_view kind, const api::Meta& workload,
                            std::string_view name, api::Labels labels, api::Labels annotations);

// Keeps the pod out of each domain that has a pod with the last of these labels, unless that pod agrees on them all.
void RepelOtherGroups(api::Pod& pod, std::string_view node_label, std::initializer_list<std::string_view> labels);

inline bool CountsTowardsAMinimum(const api::Pod& pod) {
  return pod.phase == api::Pod::Phase::kSucceeded || (!pod.finished() && !pod.meta.deleted);
}

}  // namespace berth::workload
