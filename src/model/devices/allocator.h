#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/devices/charges.h"
#include "model/devices/connection.h"
#include "model/devices/inventory.h"
#include "model/devices/puzzle.h"
#include "model/devices/search.h"

namespace berth::devices {

// Carries out Inventory::Allocate. It solves without the quota first, which tells a node that lacks devices from a
// queue that lacks quota, and searches within the quota only if that solution passes it.
class Allocator {
 public:
  explicit Allocator(Work& work) : work_(work) {}

  Result<Solution, Shortfall> Allocate(const View& view, const std::string& node_name, std::span<const Wanted> claims,
                                       const SearchOptions& options, const Classes& classes);

 private:
  Outcome Run(int64_t& budget);
  // The first limit that the puzzle's picks pass, as a kQuota.
  [[nodiscard]] std::optional<Shortfall> PassedLimit() const;

  Work& work_;
  Puzzle puzzle_;
  Search search_;
  Connector connector_;
  std::vector<Limit> limits_;
};

}  // namespace berth::devices
