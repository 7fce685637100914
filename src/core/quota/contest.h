#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "core/quota/queue_tree.h"

namespace berth::core {

// Tells which of a changing set of queues is served first, in the order of QueueTree::Precedes. Each queue keeps its
// children that lead to a contender in order, so a turn costs a walk down the tree. A tree can have only one.
class Contest {
 public:
  explicit Contest(QueueTree& tree) : tree_(tree) {}

  void Set(QueueId queue, bool contends);
  [[nodiscard]] size_t size() const { return contenders_.size(); }
  // Nothing if none contends. Not during a trial.
  std::optional<QueueId> First();

 private:
  struct Place {
    int64_t minus_priority = 0;
    Queue::Standing standing;
    std::string_view name;
    QueueId queue;

    auto operator<=>(const Place&) const = default;
  };
  struct Branch {
    // Among its siblings, if it or a descendant contends.
    std::optional<Place> place;
    std::set<Place> children;
  };

  void Refile(Queue& queue);

  QueueTree& tree_;
  std::set<QueueId> contenders_;
  std::set<QueueId> misfiled_;
  std::vector<Branch> branches_;
  uint64_t shape_serial_ = 0;
};

}  // namespace berth::core
