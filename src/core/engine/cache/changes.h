#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

#include "core/ledger/gang.h"

namespace berth::core {

// What has happened since the last pass over the scheduling queue, as far as it could help a gang that waits.
struct Changes {
  // The nodes, the devices, the queues or the policy have changed.
  bool cluster = false;
  // Something was given up: resources on these nodes, resources that are on no one node, or just quota.
  std::vector<NodeId> freed;
  bool freed_anywhere = false;
  bool released = false;
  // The earliest moment at which anything that was given up had been placed.
  uint64_t oldest_freed = UINT64_MAX;
  // A pod has come or gone, or a volume has changed, which matters to pods with neighbour rules or volumes.
  bool neighbours = false;
  // The queues in which pods have become evictable, each with the lowest priority among them.
  std::map<QueueId, int32_t> evictable;
  // Who may be evicted has changed in some other way.
  bool victims = false;
  // A pod has ended without being evicted, or a group or queue has come, gone or changed.
  bool demand = false;
  bool any = false;

  // `moment` is when it had been placed. `node` is null for what is on no one node.
  void NoteFreed(const Node* node, uint64_t moment) {
    node != nullptr ? freed.push_back(node->id) : void(freed_anywhere = true);
    oldest_freed = std::min(oldest_freed, moment);
    released = neighbours = any = true;
  }
  void NoteQuotaFreed() { released = victims = any = true; }
  void NoteEvictable(QueueId queue, int32_t priority) {
    int32_t& lowest = evictable.try_emplace(queue, priority).first->second;
    lowest = std::min(lowest, priority);
    any = true;
  }
  void NoteEvictable(const Gang& gang) { NoteEvictable(gang.queue->id, gang.priority); }
};

}  // namespace berth::core
