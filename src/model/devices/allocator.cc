#include "model/devices/allocator.h"

#include <utility>

#include "model/devices/results.h"
#include "model/devices/shortfall.h"

namespace berth::devices {
namespace {

// A step of the search's budget, in those of Work.
constexpr uint64_t kStepsOfAPick = 6;

std::optional<Shortfall> ClaimError(std::span<const Wanted> claims) {
  for (size_t i = 0; i < claims.size(); ++i) {
    if (std::optional<std::string> problem = ProblemOf(*claims[i].demand)) {
      return Shortfall{.kind = Shortfall::Kind::kClaimError, .claim = i, .text = *std::move(problem)};
    }
  }
  return std::nullopt;
}

}  // namespace

Result<Solution, Shortfall> Allocator::Allocate(const View& view, const std::string& node_name,
                                                std::span<const Wanted> claims, const SearchOptions& options,
                                                const Classes& classes) {
  if (std::optional<Shortfall> error = ClaimError(claims)) return std::unexpected(*std::move(error));
  const Explainer explainer(puzzle_, view, claims);
  int64_t budget = options.budget;
  puzzle_.Pose(view, claims, options, {});
  work_.steps += puzzle_.slots.size() * (puzzle_.options.size() + puzzle_.rules.size());
  // Posing it evaluates the selectors, which may have used up an allowance.
  if (std::optional<Shortfall> error = ClaimError(claims)) return std::unexpected(*std::move(error));
  if (std::optional<Shortfall> plain = explainer.BeforeSearch()) return std::unexpected(*std::move(plain));
  if (const Outcome outcome = Run(budget); outcome.kind != Outcome::Kind::kSolved) {
    return std::unexpected(explainer.AfterSearch(outcome));
  }
  connector_.Improve(puzzle_);

  limits_.clear();
  if (options.quota != nullptr) ParseLimits(*options.quota, classes, limits_);
  for (const GpuKey& key : classes.gpu_keys()) {
    if (key.name == options.only) limits_.push_back({.key = key.name, .gpus = &key, .others = true});
  }
  if (std::optional<Shortfall> over_quota = PassedLimit()) {
    puzzle_.Pose(view, claims, options, limits_);
    const Outcome outcome = Run(budget);
    if (outcome.kind == Outcome::Kind::kImpossible) return std::unexpected(*std::move(over_quota));
    if (outcome.kind != Outcome::Kind::kSolved) return std::unexpected(explainer.AfterSearch(outcome));
    connector_.Improve(puzzle_);
  }
  return BuildSolution(puzzle_, claims, node_name);
}

Outcome Allocator::Run(int64_t& budget) {
  const int64_t before = budget;
  const Outcome outcome = search_.Run(puzzle_, budget);
  work_.steps += (before - budget) * kStepsOfAPick;
  return outcome;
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
