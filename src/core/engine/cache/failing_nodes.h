#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/engine/cache/part.h"

namespace berth::core {

// Makes a node the last choice once three jobs in a row have failed on it within three days.
class FailingNodes : CachePart {
 public:
  explicit FailingNodes(Cache& cache) : CachePart(cache) {}

  // A pod that began to run then has failed. `user` is empty if the node or a GPU was at fault.
  void Strike(const Node& node, Instant started, std::string_view user);
  // A pod has succeeded there, so the failures that had no known cause were the jobs' own.
  void Acquit(const Node& node);
  // Call it before the ledger is settled.
  void Settle();

 private:
  struct Failure {
    // Nothing until the next Settle.
    std::optional<Instant> at;
    std::string user;
  };

  StringMap<std::vector<Failure>> failures_;
  // A user whose jobs fail on many nodes says nothing about any.
  StringMap<std::set<std::string>> nodes_by_user_;
  bool changed_ = false;
  Instant next_review_;
};

}  // namespace berth::core
