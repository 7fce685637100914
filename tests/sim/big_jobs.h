#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "sim/invariants.h"

namespace berth::sim {

// Books nodes and fragments them, and checks bookings, moves and notice.
class BigJobs {
 public:
  struct Booking {
    std::string key;
    std::string node;
    // Empty for maintenance.
    std::string queue;
    Instant start;
    Instant end;
  };

  explicit BigJobs(Scene& scene);

  // From now on berth sees every change at once, and its writes arrive.
  void ExpectFreshView() { fresh_ = true; }
  // The first.
  [[nodiscard]] const Verdict& violation() const { return violation_; }

  // Books a node from a few seconds on.
  Booking Book(Duration length);
  // For when the booking has been active for long enough.
  [[nodiscard]] Verdict CheckBooking(const Booking& booking) const;

  // In an empty cluster: puts one movable pod on each node, and submits a pod that needs all of the largest. Once a pod
  // is evicted, others ask for all the room there is.
  void Fragment();
  [[nodiscard]] Verdict CheckMoves() const;

 private:
  Verdict Inspect(const std::string& name, const Json& object);
  [[nodiscard]] Work WorkFor(std::string name, int count) const;
  void Submit(const Work& work, const std::string& node = {});

  Scene& scene_;
  bool fresh_ = false;
  Verdict violation_;
  int bookings_ = 0;
  // The one that was made with a fresh view.
  std::optional<Booking> booking_;
  // The uids of the pods that have been deleted.
  std::set<std::string> leaving_;

  Resource resource_ = kCpus;
  // The pods that Fragment has put on nodes.
  StringMap<Work> small_;
  std::set<std::string> moved_;
  int total_ = 0;
  bool one_move_helps_ = false;
};

}  // namespace berth::sim
