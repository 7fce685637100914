#pragma once

#include <cstdint>
#include <map>

#include "base/id.h"
#include "core/constraints/label_index.h"
#include "core/constraints/pod_terms.h"
#include "core/constraints/topology.h"
#include "k8s/api/pod.h"

namespace berth::core {

// The affinity or the anti-affinity terms of the pods that are on nodes, and how many pods carry each in each domain.
// Equal terms are held once, and only while a pod carries them.
class CarriedTerms {
 public:
  // Both must outlive this.
  CarriedTerms(Topology& topology, const NamespaceLabels& namespaces) : topology_(topology), namespaces_(namespaces) {}

  // With 1 for each term of a pod that comes to the node, and -1 when it leaves.
  void Change(const api::PodAffinityTerm& term, NodeId node, int32_t change);

  // Calls `visit(term, counts)` for each term that selects the pod and has a carrier in some domain.
  template <typename Visit>
  void ForEachSelecting(const api::Pod& pod, const Visit& visit) const {
    if (index_.empty()) return;
    index_.ForEachCandidate(pod.meta, [&](const Carried& carried) {
      if (!carried.counts.empty() && Selects(*carried.term, pod, namespaces_)) visit(*carried.term, carried.counts);
    });
  }

 private:
  struct Carried {
    DomainCounts counts;
    const api::PodAffinityTerm* term = nullptr;
    int32_t carriers = 0;
  };

  Topology& topology_;
  const NamespaceLabels& namespaces_;
  std::map<api::PodAffinityTerm, Carried> terms_;
  LabelIndex<Carried> index_;
};

}  // namespace berth::core
