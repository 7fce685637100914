#pragma once

#include <optional>
#include <span>

#include "model/devices/inventory.h"
#include "model/devices/puzzle.h"
#include "model/devices/search.h"
#include "model/devices/view.h"

namespace berth::devices {

// Says why a puzzle has no solution.
class Explainer {
 public:
  Explainer(const Puzzle& puzzle, const View& view, std::span<const Wanted> claims)
      : puzzle_(&puzzle), view_(&view), claims_(claims) {}

  // What is plain without a search: a request with too few candidates, or an All whose meaning is in doubt.
  [[nodiscard]] std::optional<Shortfall> BeforeSearch() const;
  [[nodiscard]] Shortfall AfterSearch(const Outcome& outcome) const;

 private:
  [[nodiscard]] std::optional<Shortfall> DoubtAboutAll(const Goal& goal, const Option& option) const;
  [[nodiscard]] std::optional<Shortfall> TooFewCandidates(const Goal& goal) const;
  [[nodiscard]] Shortfall Unreadable(const Option& option, uint32_t slot) const;
  [[nodiscard]] Shortfall Blocked(const Obstacle& obstacle) const;
  [[nodiscard]] Shortfall Unavailable(uint32_t claim, std::string text) const;

  const Puzzle* puzzle_;
  const View* view_;
  std::span<const Wanted> claims_;
};

}  // namespace berth::devices
