#pragma once

#include <vector>

#include "base/string_map.h"
#include "k8s/api/meta.h"
#include "k8s/api/pod.h"

namespace berth::core {

// The labels of each namespace, by its name.
using NamespaceLabels = StringTable<api::Labels>;

// Whether the term is about this pod. A namespace that is not listed has only the label that holds its name.
bool Selects(const api::PodAffinityTerm& term, const api::Pod& pod, const NamespaceLabels& namespaces);

// What every pod that the term selects meets, for a LabelIndex: its namespaces first, as the least telling.
std::vector<api::Requirement> RequirementsOf(const api::PodAffinityTerm& term);

}  // namespace berth::core
