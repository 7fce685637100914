#pragma once

#include <string>
#include <string_view>

#include "k8s/api/meta.h"

// What users are told about labels for Kueue and KAI that berth cannot follow.
namespace berth::workload {

// Names the label whose number cannot be read, and the cause. Empty if there is none.
std::string MistakeInKueueLabels(const api::Meta& meta);

// For a queue label that no Queue answers to.
std::string DescribeUnknownQueue(std::string_view named, std::string_view used);

}  // namespace berth::workload
