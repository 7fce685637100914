#include "core/constraints/neighbours.h"

#include <algorithm>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/constraints/carried_terms.h"
#include "core/constraints/census.h"
#include "core/constraints/pod_terms.h"
#include "core/constraints/residents.h"
#include "core/constraints/topology.h"

namespace berth::core {
namespace {

// What a pod that requires this one beside it adds to the preference for its domain.
constexpr int32_t kRequiredAffinityWeight = 1;
// What each maxSkew pods above the emptiest domain cost under ScheduleAnyway.
constexpr int64_t kSkewPenalty = 100;

bool PortsClash(const api::HostPort& a, const api::HostPort& b) {
  constexpr std::string_view kEveryAddress = "0.0.0.0";
  return a.port == b.port && a.port > 0 && a.protocol == b.protocol &&
         (a.ip == b.ip || a.ip == kEveryAddress || b.ip == kEveryAddress);
}

uint64_t HashOfPort(const api::HostPort& port, NodeId node) {
  return Scramble(Scramble(Fingerprint(port.ip + port.protocol) + static_cast<uint64_t>(port.port)) + node.index());
}

// A clash only costs a finer profile, and the table cannot grow.
size_t SlotOfLabel(std::string_view key) {
  constexpr size_t kSlots = size_t{1} << 16U;
  return Fingerprint(key) % kSlots;
}

// The nodes that take part in one of the pod's spread constraints.
Division DivisionFor(const api::SpreadConstraint& constraint, const api::PodSpec& spec) {
  Division division{.key = constraint.topology_key, .honor_taints = constraint.honor_node_taints};
  for (const api::SpreadConstraint& other : spec.neighbour_rules.spread) {
    if (other.hard == constraint.hard && other.topology_key != division.key) {
      division.other_keys.push_back(other.topology_key);
    }
  }
  if (constraint.honor_node_affinity) {
    division.rules.selector = spec.node_rules.selector;
    division.rules.required = spec.node_rules.required;
  }
  if (constraint.honor_node_taints) division.rules.tolerations = spec.node_rules.tolerations;
  return division;
}

}  // namespace

bool HasNeighbourRules(const api::NeighbourRules& rules) {
  return !rules.host_ports.empty() || !rules.affinity.empty() || !rules.anti_affinity.empty() || !rules.spread.empty();
}

struct Neighbours::Check::State {
  struct Limit {
    // Every node that has the label, whether or not it takes part.
    std::shared_ptr<const Domains> labelled;
    const DomainCounts* counts = nullptr;
    // The most pods that the node's domain may hold already.
    int64_t most = 0;
  };
  struct Weighted {
    const DomainCounts* counts = nullptr;
    // Negative to keep away.
    int32_t weight = 0;
  };
  struct SoftSpread {
    const DomainCounts* counts = nullptr;
    int64_t penalty_per_pod = 0;
  };

  // Keeps the census's answers alive, should it forget them while preparing another pod.
  const DomainCounts* Hold(std::shared_ptr<const DomainCounts> counts) {
    return held.emplace_back(std::move(counts)).get();
  }

  [[nodiscard]] bool PortTaken(NodeId node) const {
    if (ports.empty() || node.index() >= ports_in_use->size()) return false;
    return std::ranges::any_of((*ports_in_use)[node.index()], [&](const api::HostPort* used) {
      return std::ranges::any_of(ports, [&](const api::HostPort& port) { return PortsClash(port, *used); });
    });
  }

  std::vector<std::shared_ptr<const DomainCounts>> held;
  std::vector<api::HostPort> ports;
  const std::vector<std::vector<const api::HostPort*>>* ports_in_use = nullptr;
  uint64_t ports_hash = 0;
  std::vector<const DomainCounts*> needed;
  // The pod meets its own affinity and no other pod does, so it may go wherever the labels exist.
  bool first_of_its_kind = false;
  std::vector<const DomainCounts*> shunned;
  std::vector<const DomainCounts*> shunned_by;
  std::vector<Limit> limits;
  std::vector<Weighted> weighted;
  std::vector<SoftSpread> soft_spread;
};

Neighbours::Check::Check() = default;
Neighbours::Check::Check(Check&&) noexcept = default;
Neighbours::Check& Neighbours::Check::operator=(Check&&) noexcept = default;
Neighbours::Check::~Check() = default;

bool Neighbours::Check::constrains() const {
  return state_ && (!state_->ports.empty() || !state_->needed.empty() || !state_->shunned.empty() ||
                    !state_->shunned_by.empty() || !state_->limits.empty());
}

std::string_view Neighbours::Check::Refusal(NodeId node) const {
  if (!state_) return {};
  if (state_->PortTaken(node)) return "a host port that the pod needs is taken";
  for (const State::Limit& limit : state_->limits) {
    if (limit.labelled->Of(node) == Domains::kNone) return "missing a label that the pod's topology spread needs";
    if (limit.counts->At(node) > limit.most) return "the pod's topology spread would exceed its maxSkew";
  }
  for (const DomainCounts* counts : state_->needed) {
    if (!counts->Covers(node)) return "missing a label that the pod's required pod affinity needs";
    if (!state_->first_of_its_kind && counts->At(node) == 0) return "no pod nearby meets the required pod affinity";
  }
  const auto occupied = [&](const DomainCounts* counts) { return counts->At(node) > 0; };
  if (std::ranges::any_of(state_->shunned, occupied)) return "ruled out by the pod's required anti-affinity";
  if (std::ranges::any_of(state_->shunned_by, occupied)) return "ruled out by another pod's required anti-affinity";
  return {};
}

bool Neighbours::Check::prefers() const {
  return state_ && (!state_->weighted.empty() || !state_->soft_spread.empty());
}

int64_t Neighbours::Check::Preference(NodeId node) const {
  if (!state_) return 0;
  int64_t preference = 0;
  for (const auto& [counts, weight] : state_->weighted) {
    // The first pod is worth the weight. Each further one is worth 1, which tells crowded domains apart.
    const int64_t pods = counts->At(node);
    if (pods > 0) preference += weight + (weight > 0 ? pods - 1 : 1 - pods);
  }
  for (const auto& [counts, penalty_per_pod] : state_->soft_spread) {
    const int64_t pods = counts->Covers(node) ? counts->At(node) : counts->most() + 1;
    preference -= (pods - counts->fewest()) * penalty_per_pod;
  }
  return preference;
}

bool Neighbours::Check::attracts() const {
  return state_ && std::ranges::any_of(state_->weighted, [](const State::Weighted& each) { return each.weight > 0; });
}

uint64_t Neighbours::Check::state() const {
  if (!state_) return 0;
  uint64_t hash = state_->ports_hash;
  for (const DomainCounts* counts : state_->needed) hash += Scramble(counts->occupied_hash());
  for (const DomainCounts* counts : state_->shunned) hash += counts->occupied_hash();
  for (const DomainCounts* counts : state_->shunned_by) hash += counts->occupied_hash();
  for (const State::Limit& limit : state_->limits) hash = Scramble(hash + limit.counts->counts_hash());
  return hash;
}

uint64_t Neighbours::Check::terms() const {
  if (!state_) return 1;
  for (const auto* list : {&state_->needed, &state_->shunned, &state_->shunned_by}) {
    if (!std::ranges::all_of(*list, &DomainCounts::by_host)) return 0;
  }
  uint64_t hash = state_->first_of_its_kind && !state_->needed.empty() ? 2 : 1;
  for (const State::Limit& limit : state_->limits) {
    if (!limit.counts->by_host()) return 0;
    hash = Scramble(hash + static_cast<uint64_t>(limit.most));
  }
  return hash;
}

struct Neighbours::State {
  // Everything about a pod that is counted by domain.
  void Count(const api::Pod& pod, NodeId node, int32_t change) {
    census.Change(pod, node, change);
    for (const api::PodAffinityTerm& term : pod.spec.neighbour_rules.affinity) attracting.Change(term, node, change);
    for (const api::PodAffinityTerm& term : pod.spec.neighbour_rules.anti_affinity) {
      repelling.Change(term, node, change);
    }
  }

  void Journal(NodeId node) {
    constexpr size_t kMostEntries = size_t{1} << 14U;
    if (journal.size() == kMostEntries) journal.clear();
    journal.push_back(node);
    ++changes;
  }

  std::shared_ptr<const DomainCounts> PodsSelectedBy(std::vector<api::PodAffinityTerm> terms, const std::string& key) {
    return census.Ask({.terms = std::move(terms), .division = {.key = key}});
  }

  void PrepareAffinity(const api::Pod& pod, Check::State& check) {
    std::vector<api::PodAffinityTerm> required;
    for (const api::PodAffinityTerm& term : pod.spec.neighbour_rules.affinity) {
      if (term.weight == 0) {
        required.push_back(term);
      } else if (auto counts = PodsSelectedBy({term}, term.topology_key); !counts->empty()) {
        check.weighted.push_back({.counts = check.Hold(std::move(counts)), .weight = term.weight});
      }
    }
    // A pod counts towards a required term only if it meets all the others too.
    for (const api::PodAffinityTerm& term : required) {
      check.needed.push_back(check.Hold(PodsSelectedBy(required, term.topology_key)));
    }
    check.first_of_its_kind =
        std::ranges::all_of(check.needed, &DomainCounts::empty) &&
        std::ranges::all_of(required, [&](const auto& term) { return Selects(term, pod, namespaces); });
  }

  void PrepareAntiAffinity(const api::Pod& pod, Check::State& check) {
    for (const api::PodAffinityTerm& term : pod.spec.neighbour_rules.anti_affinity) {
      std::shared_ptr<const DomainCounts> counts = PodsSelectedBy({term}, term.topology_key);
      if (counts->empty()) continue;
      if (term.weight == 0) {
        check.shunned.push_back(check.Hold(std::move(counts)));
      } else {
        check.weighted.push_back({.counts = check.Hold(std::move(counts)), .weight = -term.weight});
      }
    }
  }

  void PrepareSpread(const api::Pod& pod, const api::SpreadConstraint& constraint, Check::State& check) {
    api::PodAffinityTerm peers{.selector = constraint.selector, .namespaces = {pod.meta.ns}};
    const int64_t itself = Selects(peers, pod, namespaces) ? 1 : 0;
    // As in kube-scheduler, an empty selector counts no other pod.
    if (peers.selector && peers.selector->requirements.empty()) peers.selector.reset();
    const DomainCounts* counts = check.Hold(census.Ask(
        {.terms = {std::move(peers)}, .division = DivisionFor(constraint, pod.spec), .counts_terminating = false}));
    if (!constraint.hard) {
      const int64_t penalty = std::max<int64_t>(1, kSkewPenalty / std::max(1, constraint.max_skew));
      check.soft_spread.push_back({.counts = counts, .penalty_per_pod = penalty});
      return;
    }
    const int64_t fewest = std::cmp_less(counts->domains(), constraint.min_domains) ? 0 : counts->fewest();
    check.limits.push_back({.labelled = topology.Divide({.key = constraint.topology_key}),
                            .counts = counts,
                            .most = fewest + constraint.max_skew - itself});
  }

  NamespaceLabels namespaces;
  Topology topology;
  Residents residents;
  Census census{topology, residents, namespaces};
  CarriedTerms attracting{topology, namespaces};
  CarriedTerms repelling{topology, namespaces};
  // By node.
  std::vector<std::vector<const api::HostPort*>> ports;
  uint64_t ports_hash = 0;
  Bitset selected_labels;
  std::vector<NodeId> journal;
  uint64_t changes = 0;
};

Neighbours::Neighbours() : state_(std::make_unique<State>()) {}
Neighbours::~Neighbours() = default;

void Neighbours::PutNode(NodeId id, std::shared_ptr<const api::Node> node) {
  const auto moved = state_->topology.Moves(id, *node) ? state_->residents.On(id) : std::span<const api::Pod* const>();
  for (const api::Pod* pod : moved) state_->Count(*pod, id, -1);
  state_->topology.Put(id, std::move(node));
  for (const api::Pod* pod : moved) state_->Count(*pod, id, 1);
}

void Neighbours::RemoveNode(NodeId id) { state_->topology.Put(id, nullptr); }

void Neighbours::Put(const api::Namespace& ns) {
  api::Labels& labels = state_->namespaces[ns.meta.name];
  if (labels == ns.meta.labels) return;
  labels = ns.meta.labels;
  state_->census.ForgetNamespaceSelectors();
}

void Neighbours::RemoveNamespace(std::string_view name) {
  if (state_->namespaces.erase(std::string(name)) > 0) state_->census.ForgetNamespaceSelectors();
}

void Neighbours::Add(const api::Pod& pod, NodeId node) {
  state_->residents.Add(pod, node);
  state_->Journal(node);
  state_->Count(pod, node, 1);
  for (const api::HostPort& port : pod.spec.neighbour_rules.host_ports) {
    if (node.index() >= state_->ports.size()) state_->ports.resize(node.index() + 1);
    state_->ports[node.index()].push_back(&port);
    state_->ports_hash += HashOfPort(port, node);
  }
}

void Neighbours::Remove(const api::Pod& pod, NodeId node) {
  state_->residents.Remove(pod, node);
  state_->Journal(node);
  state_->Count(pod, node, -1);
  for (const api::HostPort& port : pod.spec.neighbour_rules.host_ports) {
    std::vector<const api::HostPort*>& used = state_->ports[node.index()];
    used.erase(std::ranges::find(used, &port));
    state_->ports_hash -= HashOfPort(port, node);
  }
}

Neighbours::Check Neighbours::Prepare(const api::Pod& pod) {
  Check result;
  const auto check = [&]() -> Check::State& {
    if (!result.state_) result.state_ = std::make_unique<Check::State>();
    return *result.state_;
  };
  state_->attracting.ForEachSelecting(pod, [&](const api::PodAffinityTerm& term, const DomainCounts& counts) {
    check().weighted.push_back({.counts = &counts, .weight = term.weight == 0 ? kRequiredAffinityWeight : term.weight});
  });
  state_->repelling.ForEachSelecting(pod, [&](const api::PodAffinityTerm& term, const DomainCounts& counts) {
    if (term.weight == 0) {
      check().shunned_by.push_back(&counts);
    } else {
      check().weighted.push_back({.counts = &counts, .weight = -term.weight});
    }
  });

  const api::NeighbourRules& rules = pod.spec.neighbour_rules;
  if (!HasNeighbourRules(rules)) return result;
  check().ports = rules.host_ports;
  check().ports_in_use = &state_->ports;
  if (!rules.host_ports.empty()) check().ports_hash = state_->ports_hash;
  state_->PrepareAffinity(pod, check());
  state_->PrepareAntiAffinity(pod, check());
  for (const api::SpreadConstraint& constraint : rules.spread) state_->PrepareSpread(pod, constraint, check());
  return result;
}

bool Neighbours::MayObstruct(const api::Pod& other, const api::Pod& pod) const {
  const api::NeighbourRules& own = pod.spec.neighbour_rules;
  const api::NeighbourRules& theirs = other.spec.neighbour_rules;
  const auto shuns = [&](const api::NeighbourRules& rules, const api::Pod& target) {
    return std::ranges::any_of(rules.anti_affinity, [&](const api::PodAffinityTerm& term) {
      return term.weight == 0 && Selects(term, target, state_->namespaces);
    });
  };
  const auto counts_it = [&](const api::SpreadConstraint& constraint) {
    return constraint.hard && constraint.selector && other.meta.ns == pod.meta.ns &&
           api::Matches(*constraint.selector, other.meta.labels);
  };
  return shuns(own, other) || shuns(theirs, pod) || std::ranges::any_of(own.spread, counts_it) ||
         std::ranges::find_first_of(own.host_ports, theirs.host_ports, PortsClash) != own.host_ports.end();
}

bool Neighbours::NoteRules(const api::NeighbourRules& rules) {
  bool news = false;
  const auto note = [&](const auto& terms) {
    for (const auto& term : terms) {
      if (!term.selector) continue;
      for (const api::Requirement& requirement : term.selector->requirements) {
        const size_t slot = SlotOfLabel(requirement.key);
        news = news || !state_->selected_labels.Test(slot);
        state_->selected_labels.Set(slot);
      }
    }
  };
  note(rules.affinity);
  note(rules.anti_affinity);
  note(rules.spread);
  return news;
}

NeighbourProfile::Key Neighbours::ProfileOf(const api::Pod& pod) const {
  NeighbourProfile::Key key{.ns = pod.meta.ns, .rules = pod.spec.neighbour_rules};
  for (const auto& label : pod.meta.labels) {
    if (state_->selected_labels.Test(SlotOfLabel(label.first))) key.labels.insert(label);
  }
  if (!key.rules.spread.empty()) key.node_rules = pod.spec.node_rules;
  return key;
}

uint64_t Neighbours::changes() const { return state_->changes; }

std::optional<std::span<const NodeId>> Neighbours::ChangedSince(uint64_t changes) const {
  const uint64_t since = state_->changes - changes;
  if (since > state_->journal.size()) return std::nullopt;
  return std::span<const NodeId>(state_->journal).last(since);
}

}  // namespace berth::core
