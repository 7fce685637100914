#include "core/topology/hypernodes.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace berth::core {
namespace {

using MemberType = api::HyperNodeMember::Type;

class HyperNodeResolver {
 public:
  HyperNodeResolver(const StringMap<api::HyperNode>& hypernodes, const std::vector<const api::Node*>& nodes,
                    MemberPatterns& patterns)
      : nodes_(nodes), patterns_(patterns), children_(hypernodes.size()) {
    for (const auto& [name, hypernode] : hypernodes) {
      specs_.push_back(&hypernode.spec);
      resolved_.push_back({.domain = {.tier = hypernode.spec.tier, .name = name}, .problem = hypernode.spec.problem});
    }
  }

  std::vector<ResolvedHyperNode> Run() {
    for (size_t i = 0; i < specs_.size(); ++i) {
      for (size_t member = 0; member < specs_[i]->members.size(); ++member) AddMember(i, member);
    }
    MatchPatterns();
    std::vector<size_t> by_tier(specs_.size());
    std::iota(by_tier.begin(), by_tier.end(), 0);
    std::ranges::stable_sort(by_tier, {}, [&](size_t i) { return specs_[i]->tier; });
    last_over_.assign(nodes_.size(), kNone);
    for (const size_t i : by_tier) {
      for (const size_t child : children_[i]) resolved_[i].domain.nodes |= resolved_[child].domain.nodes;
      NoteOverlaps(i);
    }
    return std::move(resolved_);
  }

 private:
  static constexpr size_t kNone = SIZE_MAX;

  struct Member {
    size_t owner = 0;
    size_t index = 0;
  };

  void PassOver(Member member, const std::string& problem) {
    if (!problem.empty())
      Complain(member.owner, fmt::format("spec.members[{}] is passed over: {}", member.index, problem));
  }

  void Complain(size_t owner, std::string problem) {
    if (resolved_[owner].problem.empty()) resolved_[owner].problem = std::move(problem);
  }

  void AddMember(size_t owner, size_t index) {
    const api::HyperNodeMember& member = specs_[owner]->members[index];
    std::string problem;
    if (member.labels) {
      problem = AddLabelled(owner, *member.labels);
    } else if (!member.pattern.empty()) {
      (member.type == MemberType::kNode ? node_patterns_ : child_patterns_).push_back({.owner = owner, .index = index});
    } else if (member.type == MemberType::kHyperNode) {
      problem = AddChild(owner, member.name);
    } else {
      // Nodes come and go, so one that is missing is no mistake.
      const auto name_of = [](const api::Node* node) -> const std::string& { return node->meta.name; };
      const auto node = std::ranges::lower_bound(nodes_, member.name, {}, name_of);
      if (node != nodes_.end() && name_of(*node) == member.name)
        resolved_[owner].domain.nodes.Set(node - nodes_.begin());
    }
    PassOver({.owner = owner, .index = index}, problem);
  }

  std::string AddChild(size_t owner, const std::string& name) {
    const auto child = std::ranges::lower_bound(
        resolved_, name, {}, [](const ResolvedHyperNode& each) -> const std::string& { return each.domain.name; });
    if (child == resolved_.end() || child->domain.name != name) {
      return fmt::format("HyperNode \"{}\" does not exist", name);
    }
    if (child->domain.tier >= specs_[owner]->tier) {
      return fmt::format("HyperNode \"{}\" has tier {}, which is not below {}", name, child->domain.tier,
                         specs_[owner]->tier);
    }
    children_[owner].push_back(child - resolved_.begin());
    return {};
  }

  std::string AddLabelled(size_t owner, const api::LabelSelector& selector) {
    using Operator = api::Requirement::Operator;
    const std::vector<api::Requirement>& requirements = selector.requirements;
    if (std::ranges::count(requirements, Operator::kUnknown, &api::Requirement::op) > 0) {
      return "an operator is not one of In, NotIn, Exists, DoesNotExist";
    }
    const auto consider = [&](size_t rank) {
      if (api::Matches(selector, nodes_[rank]->meta.labels)) resolved_[owner].domain.nodes.Set(rank);
    };
    const auto listing = std::ranges::find(requirements, Operator::kIn, &api::Requirement::op);
    if (listing == requirements.end()) {
      for (size_t rank = 0; rank < nodes_.size(); ++rank) consider(rank);
      return {};
    }
    for (const std::string& value : listing->values) std::ranges::for_each(NodesByValue(listing->key)[value], consider);
    return {};
  }

  StringMap<std::vector<size_t>>& NodesByValue(const std::string& key) {
    const auto [entry, added] = by_label_.try_emplace(key);
    for (size_t rank = 0; added && rank < nodes_.size(); ++rank) {
      if (const std::string* value = Find(nodes_[rank]->meta.labels, key)) entry->second[*value].push_back(rank);
    }
    return entry->second;
  }

  void UsePatterns(const std::vector<Member>& members, PatternSet& set) {
    std::vector<std::string> patterns;
    patterns.reserve(members.size());
    for (const auto& [owner, index] : members) patterns.push_back(specs_[owner]->members[index].pattern);
    set.Use(std::move(patterns));
    for (size_t i = 0; i < members.size(); ++i) PassOver(members[i], set.problems()[i]);
  }

  void MatchPatterns() {
    UsePatterns(node_patterns_, patterns_.of_nodes);
    UsePatterns(child_patterns_, patterns_.of_hypernodes);
    for (size_t rank = 0; rank < nodes_.size(); ++rank) {
      for (const int match : patterns_.of_nodes.Matching(nodes_[rank]->meta.name)) {
        resolved_[node_patterns_[match].owner].domain.nodes.Set(rank);
      }
    }
    // A pattern may well match its own HyperNode's name, so it chooses among the lower tiers alone.
    for (size_t child = 0; child < specs_.size(); ++child) {
      for (const int match : patterns_.of_hypernodes.Matching(resolved_[child].domain.name)) {
        const size_t owner = child_patterns_[match].owner;
        if (specs_[child]->tier < specs_[owner]->tier) children_[owner].push_back(child);
      }
    }
  }

  // To be called tier by tier. Either HyperNode may be the right one, so both keep the node.
  void NoteOverlaps(size_t owner) {
    const Bitset& members = resolved_[owner].domain.nodes;
    for (size_t rank = members.Next(0); rank != Bitset::kEnd; rank = members.Next(rank + 1)) {
      const size_t other = std::exchange(last_over_[rank], owner);
      if (other == kNone || specs_[other]->tier != specs_[owner]->tier) continue;
      for (const auto& [one, rival] : {std::pair(owner, other), std::pair(other, owner)}) {
        Complain(one, fmt::format(R"(node "{}" is also under HyperNode "{}" of the same tier)", nodes_[rank]->meta.name,
                                  resolved_[rival].domain.name));
      }
    }
  }

  const std::vector<const api::Node*>& nodes_;
  MemberPatterns& patterns_;
  // These three are by HyperNode.
  std::vector<const api::HyperNodeSpec*> specs_;
  std::vector<ResolvedHyperNode> resolved_;
  std::vector<std::vector<size_t>> children_;
  std::vector<Member> node_patterns_;
  std::vector<Member> child_patterns_;
  StringMap<StringMap<std::vector<size_t>>> by_label_;
  // By node.
  std::vector<size_t> last_over_;
};

}  // namespace

std::vector<ResolvedHyperNode> ResolveHyperNodes(const StringMap<api::HyperNode>& hypernodes,
                                                 const std::vector<const api::Node*>& nodes, MemberPatterns& patterns) {
  return HyperNodeResolver(hypernodes, nodes, patterns).Run();
}

}  // namespace berth::core
