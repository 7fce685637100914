#include "core/constraints/topology.h"

#include <algorithm>
#include <utility>

#include "core/constraints/node_rules.h"

namespace berth::core {

void Domains::Update(NodeId id, const api::Node* before, const api::Node* after) {
  if (id.index() >= of_.size()) of_.resize(id.index() + 1, kNone);
  if (std::exchange(of_[id.index()], kNone) != kNone) {
    const auto domain = by_value_.find(before->meta.labels.at(division_.key));
    if (--domain->second.nodes == 0) by_value_.erase(domain);
    --nodes_;
  }
  if (after == nullptr || !Includes(*after)) return;
  Domain& domain = by_value_[after->meta.labels.at(division_.key)];
  if (domain.nodes++ == 0) domain.number = ++last_number_;
  of_[id.index()] = domain.number;
  ++nodes_;
}

bool Domains::Includes(const api::Node& node) const {
  const auto has_label = [&](const std::string& key) { return node.meta.labels.contains(key); };
  return has_label(division_.key) && std::ranges::all_of(division_.other_keys, has_label) &&
         Selects(division_.rules, node) && (!division_.honor_taints || BarringTaint(division_.rules, node) == nullptr);
}

void DomainCounts::Change(NodeId node, int32_t change) {
  if (!Covers(node)) return;
  const auto entry = counts_.try_emplace(domains_->Of(node)).first;
  int32_t& count = entry->second;
  if (count != 0 && --levels_[count] == 0) levels_.erase(count);
  const uint64_t hash = domains_->HashOf(node) * static_cast<uint64_t>(change);
  counts_hash_ += hash;
  if (count == 0 || count + change == 0) occupied_hash_ += hash;
  count += change;
  if (count == 0) {
    counts_.erase(entry);
  } else {
    ++levels_[count];
  }
}

bool Topology::Moves(NodeId id, const api::Node& node) const {
  const api::Node* known = id.index() < nodes_.size() ? nodes_[id.index()].get() : nullptr;
  return known == nullptr || known->meta.name != node.meta.name || known->meta.labels != node.meta.labels ||
         known->taints != node.taints;
}

void Topology::Put(NodeId id, std::shared_ptr<const api::Node> node) {
  if (id.index() >= nodes_.size()) nodes_.resize(id.index() + 1);
  if (!node || Moves(id, *node)) {
    for (const auto& [division, domains] : divisions_) domains->Update(id, nodes_[id.index()].get(), node.get());
  }
  nodes_[id.index()] = std::move(node);
}

std::shared_ptr<const Domains> Topology::Divide(const Division& division) {
  if (const std::shared_ptr<Domains>* known = Find(divisions_, division)) return *known;
  if (divisions_.size() >= sweep_at_) {
    std::erase_if(divisions_, [](const auto& entry) { return entry.second.use_count() == 1; });
    sweep_at_ = divisions_.size() + kSpareDivisions;
  }
  auto domains = std::make_shared<Domains>(division);
  for (size_t node = 0; node < nodes_.size(); ++node) domains->Update(NodeId(node), nullptr, nodes_[node].get());
  divisions_.emplace(division, domains);
  return domains;
}

}  // namespace berth::core
