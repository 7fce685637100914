#include "core/topology/hypernodes.h"

#include <fmt/core.h>
#include <re2/re2.h>
#include <re2/set.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace berth::core {
namespace {

using MemberType = api::HyperNodeMember::Type;

// Every pattern for one type of member, so that each name is read once.
class PatternSet {
 public:
  PatternSet() : set_(Options(), RE2::UNANCHORED) {}

  // What is wrong with the pattern, or empty.
  std::string Add(const std::string& pattern, size_t owner) {
    std::string error;
    if (set_.Add(pattern, &error) >= 0) owners_.push_back(owner);
    return error;
  }
  // False if they are too large.
  bool Compile() { return compiled_ = owners_.empty() || set_.Compile(); }
  [[nodiscard]] const std::vector<size_t>& owners() const { return owners_; }

  [[nodiscard]] std::vector<size_t> OwnersMatching(const std::string& name) const {
    std::vector<int> matches;
    if (compiled_ && !owners_.empty()) set_.Match(name, &matches);
    std::vector<size_t> owners(matches.size());
    std::ranges::transform(matches, owners.begin(), [&](int match) { return owners_[match]; });
    return owners;
  }

 private:
  static RE2::Options Options() {
    RE2::Options options(RE2::Quiet);
    options.set_max_mem(int64_t{256} << 20);
    return options;
  }

  RE2::Set set_;
  std::vector<size_t> owners_;
  bool compiled_ = false;
};

class HyperNodeResolver {
 public:
  HyperNodeResolver(const StringMap<api::HyperNode>& hypernodes, const std::vector<const api::Node*>& nodes)
      : nodes_(nodes), children_(hypernodes.size()) {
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

  void Complain(size_t owner, std::string problem) {
    if (resolved_[owner].problem.empty()) resolved_[owner].problem = std::move(problem);
  }

  void AddMember(size_t owner, size_t index) {
    const api::HyperNodeMember& member = specs_[owner]->members[index];
    std::string problem;
    if (member.labels) {
      problem = AddLabelled(owner, *member.labels);
    } else if (!member.pattern.empty()) {
      problem = (member.type == MemberType::kNode ? node_patterns_ : child_patterns_).Add(member.pattern, owner);
    } else if (member.type == MemberType::kHyperNode) {
      problem = AddChild(owner, member.name);
    } else {
      // Nodes come and go, so one that is missing is no mistake.
      const auto name_of = [](const api::Node* node) -> const std::string& { return node->meta.name; };
      const auto node = std::ranges::lower_bound(nodes_, member.name, {}, name_of);
      if (node != nodes_.end() && name_of(*node) == member.name)
        resolved_[owner].domain.nodes.Set(node - nodes_.begin());
    }
    if (!problem.empty()) Complain(owner, fmt::format("spec.members[{}] is passed over: {}", index, problem));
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

  void MatchPatterns() {
    for (PatternSet* patterns : {&node_patterns_, &child_patterns_}) {
      if (patterns->Compile()) continue;
      for (const size_t owner : patterns->owners())
        Complain(owner, "the patterns of all HyperNodes together are too large");
    }
    for (size_t rank = 0; rank < nodes_.size(); ++rank) {
      for (const size_t owner : node_patterns_.OwnersMatching(nodes_[rank]->meta.name)) {
        resolved_[owner].domain.nodes.Set(rank);
      }
    }
    // A pattern may well match its own HyperNode's name, so it chooses among the lower tiers alone.
    for (size_t child = 0; child < specs_.size(); ++child) {
      for (const size_t owner : child_patterns_.OwnersMatching(resolved_[child].domain.name)) {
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
  // These three are by HyperNode.
  std::vector<const api::HyperNodeSpec*> specs_;
  std::vector<ResolvedHyperNode> resolved_;
  std::vector<std::vector<size_t>> children_;
  PatternSet node_patterns_;
  PatternSet child_patterns_;
  StringMap<StringMap<std::vector<size_t>>> by_label_;
  // By node.
  std::vector<size_t> last_over_;
};

}  // namespace

std::vector<ResolvedHyperNode> ResolveHyperNodes(const StringMap<api::HyperNode>& hypernodes,
                                                 const std::vector<const api::Node*>& nodes) {
  if (hypernodes.empty()) return {};
  return HyperNodeResolver(hypernodes, nodes).Run();
}

}  // namespace berth::core
