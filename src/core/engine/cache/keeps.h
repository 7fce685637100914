#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/engine/cache/part.h"
#include "core/placement/terms.h"

namespace berth::core {

// Whether the node is down, or a GPU of the seat has failed.
bool HasFailed(Ledger& ledger, const Seat& seat);

// Keeps places on nodes for gangs that are restarting: the healthy nodes of one that has lost a node or a GPU, and the
// new place of one that is being moved.
class Keeps : CachePart {
 public:
  struct Keep {
    std::string title;
    const Queue* queue = nullptr;
    int32_t priority = 0;
    Instant until;
    // It ends once the gang is whole, and has so many pods.
    int32_t pods = 0;
    std::vector<Seat> seats;
    // Of the seats that have failed too.
    Amounts amounts;
    // Null if there is no seat, or the gang has a nomination instead.
    std::shared_ptr<const ReservedRoom> room;
    // The gang that is to use it.
    workload::GangKey user;
  };

  explicit Keeps(Cache& cache) : CachePart(cache) {}

  // For a gang that is about to be moved.
  void Open(GangInfo& gang, std::vector<Seat> seats, Instant until);
  // Begins, adds to or ends what is kept for a gang that has changed.
  void Review(GangInfo& gang);
  void Settle(bool new_epoch);

  [[nodiscard]] const std::map<workload::GangKey, Keep>& all() const { return keeps_; }
  [[nodiscard]] std::optional<Instant> next_due() const { return next_due_; }

 private:
  Keep& Begin(const GangInfo& gang, Instant until);
  bool HasLostANode(GangInfo& gang);
  void Add(Keep& keep, std::vector<Seat> seats);
  void Lay(Keep& keep, bool in_force);

  std::map<workload::GangKey, Keep> keeps_;
  // Gangs that have lost pods for no known cause. A dead node shows only after its gang has noticed.
  std::set<workload::GangKey> bereft_;
  std::optional<Instant> next_due_;
};

}  // namespace berth::core
