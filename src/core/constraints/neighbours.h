#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "base/id.h"
#include "core/constraints/neighbour_profile.h"
#include "k8s/api/cluster.h"
#include "k8s/api/pod.h"

namespace berth::core {

bool HasNeighbourRules(const api::NeighbourRules& rules);

// The constraints between pods: host ports, affinity, anti-affinity and topology spread. Counts are kept up to date
// for each distinct term, so that checking a pod does not walk the cluster's pods.
class Neighbours {
 public:
  // The verdicts for one pod. Valid until the next call that changes its Neighbours.
  class Check {
   public:
    Check();
    Check(Check&&) noexcept;
    Check& operator=(Check&&) noexcept;
    ~Check();

    // False if Refusal is empty for every node.
    [[nodiscard]] bool constrains() const;
    // Why the node will not do, as static text that reads on from "3 nodes: ". Empty if it will.
    [[nodiscard]] std::string_view Refusal(NodeId node) const;
    // False if Preference is equal for every node.
    [[nodiscard]] bool prefers() const;
    // Higher is better. A preferred term of weight w that the node meets is worth about w.
    [[nodiscard]] int64_t Preference(NodeId node) const;
    // Whether Preference can be above zero.
    [[nodiscard]] bool attracts() const;

    // Equal whenever Refusal is for every node.
    [[nodiscard]] uint64_t state() const;
    // While this stays equal, Refusal changes only for nodes on which pods come or go. Zero if that is not so.
    [[nodiscard]] uint64_t terms() const;

   private:
    friend class Neighbours;
    struct State;
    std::unique_ptr<State> state_;
  };

  Neighbours();
  Neighbours(const Neighbours&) = delete;
  Neighbours& operator=(const Neighbours&) = delete;
  ~Neighbours();

  // A node may change while pods are on it, and is removed only once none is.
  void PutNode(NodeId id, std::shared_ptr<const api::Node> node);
  void RemoveNode(NodeId id);
  void Put(const api::Namespace& ns);
  void RemoveNamespace(std::string_view name);

  // Exact inverses. `pod` must stay where it is, unchanged, from one to the other.
  void Add(const api::Pod& pod, NodeId node);
  void Remove(const api::Pod& pod, NodeId node);

  // `pod` must not be added at the time. Allocates nothing for a pod that no rule concerns.
  [[nodiscard]] Check Prepare(const api::Pod& pod);
  // Whether the presence of `other` can keep `pod` off some node.
  [[nodiscard]] bool MayObstruct(const api::Pod& other, const api::Pod& pod) const;

  // For every pod, before any profile is made. True if its rules select by a label that none did, which outdates the
  // profiles of the pods that have that label.
  bool NoteRules(const api::NeighbourRules& rules);
  [[nodiscard]] NeighbourProfile::Key ProfileOf(const api::Pod& pod) const;

  // How many pods have been added or removed, and the nodes of those since an earlier count. Nothing if that is too
  // long ago.
  [[nodiscard]] uint64_t changes() const;
  [[nodiscard]] std::optional<std::span<const NodeId>> ChangedSince(uint64_t changes) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace berth::core
