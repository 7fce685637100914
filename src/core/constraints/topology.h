#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/hash.h"
#include "base/id.h"
#include "base/string_map.h"
#include "k8s/api/cluster.h"
#include "k8s/api/pod.h"

namespace berth::core {

// One way to divide nodes into domains: by the value of a label, leaving out the nodes that lack it. Topology spread
// leaves out more, with the other fields.
struct Division {
  std::string key;
  std::vector<std::string> other_keys;
  // Only nodes that these select take part, and with `honor_taints`, only those whose taints they tolerate.
  api::NodeRules rules;
  bool honor_taints = false;

  auto operator<=>(const Division&) const = default;
};

// Spreads small differences over all bits, so that sums of the results tell sets apart.
constexpr uint64_t Scramble(uint64_t value) {
  value = (value ^ (value >> 31U)) * 0x9e3779b97f4a7c15;
  value = (value ^ (value >> 29U)) * 0xd6e8feb86659fd93;
  return value ^ (value >> 32U);
}

// The domain of each node under one Division.
class Domains {
 public:
  static constexpr uint64_t kNone = 0;

  explicit Domains(Division division) : division_(std::move(division)), salt_(Fingerprint(division_.key)) {}

  // `before` is null for a new node, and `after` for a removed one.
  void Update(NodeId id, const api::Node* before, const api::Node* after);

  // A number that the nodes of one domain share, or kNone.
  [[nodiscard]] uint64_t Of(NodeId node) const { return node.index() < of_.size() ? of_[node.index()] : kNone; }
  [[nodiscard]] size_t size() const { return by_value_.size(); }
  // Whether each domain is one node.
  [[nodiscard]] bool are_hosts() const { return nodes_ == by_value_.size(); }
  [[nodiscard]] uint64_t HashOf(NodeId node) const { return Scramble(salt_ + Of(node)); }

 private:
  struct Domain {
    uint64_t number = kNone;
    size_t nodes = 0;
  };

  [[nodiscard]] bool Includes(const api::Node& node) const;

  Division division_;
  uint64_t salt_;
  size_t nodes_ = 0;
  std::vector<uint64_t> of_;
  StringTable<Domain> by_value_;
  uint64_t last_number_ = kNone;
};

// How many pods of some kind each domain holds. Takes room only for the domains that hold any.
class DomainCounts {
 public:
  explicit DomainCounts(std::shared_ptr<const Domains> domains) : domains_(std::move(domains)) {}

  // `change` is 1 or -1. A node in no domain is not counted. Counts must be taken off a node before its domain changes.
  void Change(NodeId node, int32_t change);

  [[nodiscard]] bool Covers(NodeId node) const { return domains_->Of(node) != Domains::kNone; }
  // Of the node's domain.
  [[nodiscard]] int32_t At(NodeId node) const {
    const int32_t* count = Find(counts_, domains_->Of(node));
    return count == nullptr ? 0 : *count;
  }
  [[nodiscard]] bool empty() const { return counts_.empty(); }
  [[nodiscard]] size_t domains() const { return domains_->size(); }
  // Of the emptiest and the fullest domain.
  [[nodiscard]] int32_t fewest() const { return empty() || counts_.size() < domains() ? 0 : levels_.begin()->first; }
  [[nodiscard]] int32_t most() const { return empty() ? 0 : levels_.rbegin()->first; }
  [[nodiscard]] bool by_host() const { return domains_->are_hosts(); }
  // Each is equal whenever the counts are, or the domains that hold any pod.
  [[nodiscard]] uint64_t counts_hash() const { return counts_hash_; }
  [[nodiscard]] uint64_t occupied_hash() const { return occupied_hash_; }

 private:
  std::shared_ptr<const Domains> domains_;
  std::unordered_map<uint64_t, int32_t> counts_;
  // For each count above zero, how many domains have it.
  std::map<int32_t, int32_t> levels_;
  uint64_t counts_hash_ = 0;
  uint64_t occupied_hash_ = 0;
};

// The nodes, and the Domains of every Division in use, kept up to date as nodes change.
class Topology {
 public:
  // Whether putting this node could change its domains.
  [[nodiscard]] bool Moves(NodeId id, const api::Node& node) const;
  // Null removes the node.
  void Put(NodeId id, std::shared_ptr<const api::Node> node);

  [[nodiscard]] std::shared_ptr<const Domains> Divide(const Division& division);

 private:
  // Unused divisions are dropped only now and then, since a trial may want one again at once.
  static constexpr size_t kSpareDivisions = 32;

  std::vector<std::shared_ptr<const api::Node>> nodes_;
  std::map<Division, std::shared_ptr<Domains>> divisions_;
  size_t sweep_at_ = kSpareDivisions;
};

}  // namespace berth::core
