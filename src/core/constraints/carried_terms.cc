#include "core/constraints/carried_terms.h"

namespace berth::core {

void CarriedTerms::Change(const api::PodAffinityTerm& term, NodeId node, int32_t change) {
  auto entry = terms_.find(term);
  if (entry == terms_.end()) {
    entry = terms_.emplace(term, Carried{.counts = DomainCounts(topology_.Divide({.key = term.topology_key}))}).first;
    entry->second.term = &entry->first;
    index_.Insert(&entry->second, RequirementsOf(term));
  }
  Carried& carried = entry->second;
  carried.counts.Change(node, change);
  carried.carriers += change;
  if (carried.carriers == 0) {
    index_.Erase(&carried);
    terms_.erase(entry);
  }
}

}  // namespace berth::core
