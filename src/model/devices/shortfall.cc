#include "model/devices/shortfall.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace berth::devices {
namespace {

std::string DescribeUnusablePool(const View::Unusable& unusable) {
  const api::ResourceSliceSpec& spec = unusable.slice->spec;
  if (unusable.flaw != nullptr) return fmt::format("pool {}/{} is invalid: {}", spec.driver, spec.pool, *unusable.flaw);
  return fmt::format("pool {}/{} is incomplete: it should have {} slices of generation {}", spec.driver, spec.pool,
                     spec.slice_count, spec.generation);
}

std::string DescribeRule(const Rule& rule) {
  return fmt::format("{} {}", rule.is_match() ? "the same" : "distinct values of", rule.spec->attribute);
}

Shortfall NodeError(uint32_t claim, std::string text) {
  return {.kind = Shortfall::Kind::kNodeError, .claim = claim, .text = std::move(text)};
}

std::string DescribeBrokenAll(const Puzzle& puzzle, const Option& option) {
  return fmt::format("request \"{}\" asks for all devices, but they do not have {}", option.ask->label,
                     DescribeRule(puzzle.rules[option.broken_rule]));
}

}  // namespace

std::optional<Shortfall> Explainer::BeforeSearch() const {
  for (const Goal& goal : puzzle_->goals) {
    for (const Option& option : goal.options.of(puzzle_->options)) {
      if (!option.ask->all) continue;
      if (std::optional<Shortfall> doubt = DoubtAboutAll(goal, option)) return doubt;
    }
  }
  for (const Goal& goal : puzzle_->goals) {
    if (goal.risky) break;
    if (std::optional<Shortfall> shortfall = TooFewCandidates(goal)) return shortfall;
  }
  return std::nullopt;
}

Shortfall Explainer::AfterSearch(const Outcome& outcome) const {
  if (outcome.kind == Outcome::Kind::kOutOfBudget) {
    return {.kind = Shortfall::Kind::kBudget,
            .text = "the search for devices ran out of budget; fewer requests or constraints would shorten it"};
  }
  if (outcome.kind == Outcome::Kind::kImpossible) return Blocked(outcome.obstacle);
  const Option& option = puzzle_->options[outcome.option];
  if (outcome.kind == Outcome::Kind::kUnreadableDevice) return Unreadable(option, outcome.slot);
  return NodeError(option.claim, DescribeBrokenAll(*puzzle_, option));
}

std::optional<Shortfall> Explainer::DoubtAboutAll(const Goal& goal, const Option& option) const {
  const std::string& label = option.ask->label;
  if (view_->unusable.slice != nullptr) {
    return NodeError(option.claim, fmt::format("request \"{}\" asks for all devices, but {}", label,
                                               DescribeUnusablePool(view_->unusable)));
  }
  for (const Candidate& candidate : option.candidates.of(puzzle_->candidates)) {
    if (candidate.unreadable) return Unreadable(option, candidate.slot);
  }
  if (goal.options.size() > 1 || option.count + goal.least_after <= kMaxResults) return std::nullopt;
  return NodeError(option.claim,
                   fmt::format("request \"{}\" asks for all {} devices, but a claim holds at most {} in total", label,
                               option.count, kMaxResults));
}

std::optional<Shortfall> Explainer::TooFewCandidates(const Goal& goal) const {
  const std::span<const Option> options = goal.options.of(puzzle_->options);
  if (std::ranges::any_of(options, &Option::possible)) return std::nullopt;
  std::string text;
  for (const Option& option : options) {
    if (!text.empty()) text += ", and ";
    if (option.broken_rule != kNone) {
      text += DescribeBrokenAll(*puzzle_, option);
      if (options.size() == 1) return NodeError(goal.claim, std::move(text));
      continue;
    }
    text += option.count > kMaxResults
                ? fmt::format("request \"{}\" comes to more than {} devices", option.ask->label, kMaxResults)
                : option.tally.Explain(*claims_[goal.claim].demand, *option.ask, option.count);
  }
  return Unavailable(goal.claim, std::move(text));
}

Shortfall Explainer::Unreadable(const Option& option, uint32_t slot) const {
  const Ask& ask = *option.ask;
  const Device& device = *puzzle_->slots[slot].offer.device;
  const auto claim_error = [&](const std::string& cause) {
    return Shortfall{.kind = Shortfall::Kind::kClaimError,
                     .claim = option.claim,
                     .text = fmt::format("request \"{}\": {}", ask.label, cause)};
  };
  if (const Class& named = *ask.device_class; named.selectors.Judge(device) == Verdict::kFails) {
    return claim_error(fmt::format("device class {}: {}", named.name, named.selectors.Failure(device)));
  }
  if (ask.selectors.Judge(device) == Verdict::kFails) return claim_error(ask.selectors.Failure(device));

  std::string_view attribute;
  for (uint32_t bits = ask.constraints; bits != 0; bits &= bits - 1) {
    attribute = puzzle_->rules[option.first_rule + std::countr_zero(bits)].spec->attribute;
    if (IsOfUnknownKind(EncodedAttribute(device, attribute))) break;
  }
  return NodeError(option.claim, fmt::format("request \"{}\" is constrained by attribute {}, whose value on device {} "
                                             "is a list or of another kind that berth does not support",
                                             ask.label, attribute, device.name));
}

Shortfall Explainer::Blocked(const Obstacle& obstacle) const {
  for (const Goal& goal : puzzle_->goals) {
    if (std::optional<Shortfall> shortfall = TooFewCandidates(goal)) return *std::move(shortfall);
  }
  const Goal* goal = obstacle.goal == kNone ? nullptr : &puzzle_->goals[obstacle.goal];
  const std::string subject =
      goal == nullptr ? "the requests together" : fmt::format("request \"{}\"", goal->request->spec->name);
  const uint32_t claim = goal == nullptr ? 0 : goal->claim;
  if (obstacle.rule != kNone) {
    const Rule& rule = puzzle_->rules[obstacle.rule];
    return Unavailable(rule.claim, fmt::format("too few free devices with {} for {}", DescribeRule(rule), subject));
  }
  switch (obstacle.kind) {
    case Obstacle::Kind::kCapacity:
      return Unavailable(claim, "too little device capacity is free for " + subject);
    case Obstacle::Kind::kCounters:
      return Unavailable(claim, "too few free partitions that do not overlap for " + subject);
    default:
      return Unavailable(claim, "too few free devices for " + subject);
  }
}

Shortfall Explainer::Unavailable(uint32_t claim, std::string text) const {
  // The devices that are missing may well be those of the invalid pool.
  if (view_->unusable.flaw != nullptr) {
    return NodeError(claim, fmt::format("{}, and {}", text, DescribeUnusablePool(view_->unusable)));
  }
  return {.claim = claim, .text = WithPoolHint(std::move(text), *view_)};
}

}  // namespace berth::devices
