#include "model/devices/allocator.h"

#include <utility>

#include "model/devices/results.h"
#include "model/devices/shortfall.h"

namespace berth::devices {

Result<Solution, Shortfall> Allocator::Allocate(const View& view, const std::string& node_name,
                                                std::span<const Wanted> claims, const SearchOptions& options,
                                                const Classes& classes) {
  for (size_t i = 0; i < claims.size(); ++i) {
    if (std::optional<std::string> problem = ProblemOf(*claims[i].demand)) {
      return std::unexpected(Shortfall{.kind = Shortfall::Kind::kClaimError, .claim = i, .text = *std::move(problem)});
    }
  }
  const Explainer explainer(puzzle_, view, claims);
  int64_t budget = options.budget;
  puzzle_.Pose(view, claims, options, {});
  if (std::optional<Shortfall> plain = explainer.BeforeSearch()) return std::unexpected(*std::move(plain));
  if (const Outcome outcome = search_.Run(puzzle_, budget); outcome.kind != Outcome::Kind::kSolved) {
    return std::unexpected(explainer.AfterSearch(outcome));
  }
  connector_.Improve(puzzle_);

  limits_.clear();
  if (options.quota != nullptr) ParseLimits(*options.quota, classes, limits_);
  if (std::optional<Shortfall> over_quota = PassedLimit()) {
    puzzle_.Pose(view, claims, options, limits_);
    const Outcome outcome = search_.Run(puzzle_, budget);
    if (outcome.kind == Outcome::Kind::kImpossible) return std::unexpected(*std::move(over_quota));
    if (outcome.kind != Outcome::Kind::kSolved) return std::unexpected(explainer.AfterSearch(outcome));
    connector_.Improve(puzzle_);
  }
  return BuildSolution(puzzle_, claims, node_name);
}

std::optional<Shortfall> Allocator::PassedLimit() const {
  for (const Limit& limit : limits_) {
    Quantity cost;
    for (const Pick& pick : puzzle_.picks) {
      const Option& option = puzzle_.options[pick.option];
      cost += CostOf(limit, *option.ask, *puzzle_.slots[pick.candidate.slot].offer.device);
      if (cost.positive() && cost > limit.room) {
        return Shortfall{.kind = Shortfall::Kind::kQuota, .claim = option.claim, .text = std::string(limit.key)};
      }
    }
  }
  return std::nullopt;
}

}  // namespace berth::devices
