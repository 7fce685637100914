#include "core/constraints/pod_terms.h"

#include <algorithm>
#include <string>

#include "core/constraints/label_index.h"

namespace berth::core {
namespace {

bool CoversNamespace(const api::PodAffinityTerm& term, const std::string& ns, const NamespaceLabels& namespaces) {
  if (std::ranges::find(term.namespaces, ns) != term.namespaces.end()) return true;
  if (!term.namespace_selector) return false;
  if (term.namespace_selector->requirements.empty()) return true;
  if (const api::Labels* labels = Find(namespaces, ns)) return api::Matches(*term.namespace_selector, *labels);
  return api::Matches(*term.namespace_selector, api::Labels{{"kubernetes.io/metadata.name", ns}});
}

}  // namespace

bool Selects(const api::PodAffinityTerm& term, const api::Pod& pod, const NamespaceLabels& namespaces) {
  return term.selector && CoversNamespace(term, pod.meta.ns, namespaces) &&
         api::Matches(*term.selector, pod.meta.labels);
}

std::vector<api::Requirement> RequirementsOf(const api::PodAffinityTerm& term) {
  // No pod is in one of no namespaces.
  if (!term.selector) return {{.key = std::string(kNamespaceKey)}};
  std::vector<api::Requirement> requirements;
  if (!term.namespace_selector) requirements.push_back({.key = std::string(kNamespaceKey), .values = term.namespaces});
  requirements.insert(requirements.end(), term.selector->requirements.begin(), term.selector->requirements.end());
  return requirements;
}

}  // namespace berth::core
