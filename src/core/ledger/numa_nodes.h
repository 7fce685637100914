#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/ledger/records.h"
#include "core/numa/account.h"
#include "k8s/api/topology.h"

namespace berth::core {

// The nodes whose kubelets reject pods that they cannot align. Each pod's zones are part of its Assignment, and room is
// added up from the assignments when it is asked for, so the ledger's undo log covers it.
class NumaNodes {
 public:
  // What may now start that could not before.
  struct Relief {
    std::vector<const Node*> nodes;
    // A policy or a machine has changed.
    bool everything = false;
  };

  explicit NumaNodes(ResourceNames& names) : names_(names) {}

  // Both take effect at the next Settle.
  void Put(api::NodeResourceTopology object);
  void Erase(const std::string& node);
  // For a pod that was assigned other than through Fit.
  void NoteArrival(const Node& node);

  // Gives zones to the assigned pods that have none, and squares them with the reports. Not during a trial.
  Relief Settle(StringMap<Node>& nodes, Instant now);

  // Whether it could tell apart two nodes with the same free resources.
  [[nodiscard]] bool Concerns(const Shape::Key& shape) const { return !accounts_.empty() && !shape.numa.empty(); }
  // The zones that the pod would get, which are null if none are kept for it, or why the kubelet would reject it.
  [[nodiscard]] Result<NumaUsePtr, std::string> Fit(const Node& node, const Shape::Key& shape,
                                                    NumaHorizon horizon) const;
  // The resources of which the pod would need more to be aligned there. Empty if it can be.
  [[nodiscard]] std::vector<ResourceId> Lacking(const Node& node, const Shape::Key& shape, NumaHorizon horizon) const;
  // The resources that are overbooked in one of the assigned pod's zones, once `also` is assigned too. That may be
  // null.
  [[nodiscard]] std::vector<ResourceId> Overbooked(const Pod& pod, const NumaUse* also, NumaHorizon horizon) const;
  // Whether the node's report still counts a pod that has gone.
  [[nodiscard]] bool Lags(const Node& node) const;

 private:
  // Whether anything about the room has changed.
  static bool Reconcile(Node& node, NumaAccount& account, const NumaAccount* newer, Instant now);

  ResourceNames& names_;
  StringMap<api::NumaReport> reports_;
  StringMap<NumaAccount> accounts_;
  // Nodes whose report has changed, and all that are to be reconciled.
  std::set<std::string> reported_;
  std::set<std::string> due_;
  Instant reviewed_;
  uint64_t serial_ = 0;
};

}  // namespace berth::core
