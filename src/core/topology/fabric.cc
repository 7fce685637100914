#include "core/topology/fabric.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace berth::core {

Fabric::Fabric(std::vector<Domain> domains, size_t nodes) : all_(std::move(domains)) {
  std::erase_if(all_, [](const Domain& domain) { return domain.nodes.Next(0) == Bitset::kEnd; });
  std::ranges::stable_sort(all_, {}, [](const Domain& domain) { return std::tie(domain.tier, domain.name); });
  if (!all_.empty()) of_node_.resize(nodes);
  for (uint32_t i = 0; i < all_.size(); ++i) {
    const Bitset& members = all_[i].nodes;
    for (size_t rank = members.Next(0); rank != Bitset::kEnd; rank = members.Next(rank + 1))
      of_node_[rank].push_back(i);
  }
}

std::vector<const Domain*> Fabric::Holding(const std::vector<size_t>& ranks) const {
  std::vector<const Domain*> holding;
  if (ranks.empty() || all_.empty()) {
    for (const Domain& domain : all_) holding.push_back(&domain);
    return holding;
  }
  for (const uint32_t i : of_node_[ranks.front()]) {
    if (std::ranges::all_of(ranks, [&](size_t rank) { return all_[i].nodes.Test(rank); })) holding.push_back(&all_[i]);
  }
  return holding;
}

bool Fabric::IsInner(const Domain& domain, int32_t highest_tier) const {
  const size_t size = domain.nodes.Count();
  return std::ranges::any_of(of_node_[domain.nodes.Next(0)], [&](uint32_t i) {
    return &all_[i] > &domain && all_[i].tier <= highest_tier && all_[i].nodes.CountShared(domain.nodes) == size;
  });
}

std::vector<const Domain*> Fabric::Below(int32_t tier, const Bitset& nodes) const {
  std::vector<const Domain*> below;
  for (const Domain& domain : all_) {
    if (domain.tier >= tier) break;
    if (domain.nodes.NextShared(nodes, 0) == Bitset::kEnd) continue;
    if (!below.empty() && below.front()->tier < domain.tier) below.clear();
    below.push_back(&domain);
  }
  return below;
}

}  // namespace berth::core
