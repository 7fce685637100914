#include "model/devices/search.h"

#include "model/devices/order.h"
#include "model/devices/symmetry.h"

namespace berth::devices {
namespace {

// Counting this many candidates or draws takes about as long as a step.
constexpr int64_t kWorkPerStep = 64;

}  // namespace

Outcome Search::Run(Puzzle& puzzle, int64_t& budget) {
  puzzle_ = &puzzle;
  for (const bool thorough : {false, true}) {
    thorough_ = thorough;
    stopped_ = false;
    outcome_ = {};
    budget_ = budget;
    if (thorough) {
      if (const std::optional<Obstacle> obstacle = bounds_.Check(puzzle, {})) return {.obstacle = *obstacle};
      FindTwins(puzzle);
    }
    bounds_.TakeWork();
    if (Serve(0, 0)) outcome_.kind = Outcome::Kind::kSolved;
    if (outcome_.kind != Outcome::Kind::kImpossible && outcome_.kind != Outcome::Kind::kOutOfBudget) break;
  }
  budget = budget_;
  return outcome_;
}

bool Search::Serve(uint32_t goal_index, int64_t claim_results) {
  if (goal_index == puzzle_->goals.size()) return true;
  const Goal& goal = puzzle_->goals[goal_index];
  if (goal_index > 0 && puzzle_->goals[goal_index - 1].claim != goal.claim) claim_results = 0;
  for (uint32_t index = goal.options.begin; index < goal.options.end && !stopped_; ++index) {
    const Option& option = puzzle_->options[index];
    if (!option.possible && !option.risky) continue;
    if (claim_results + option.count + goal.least_after > kMaxResults) continue;
    if (option.broken_rule != kNone) return Stop(Outcome::Kind::kAllBreaksRule, index);
    OrderCandidates(*puzzle_, option);
    const Position start{.goal = goal_index, .option = index, .next = option.candidates.begin, .left = option.count};
    if (Fill(start, claim_results + option.count)) return true;
  }
  return false;
}

// Candidates are picked in ascending order, so that each set of them is tried once.
bool Search::Fill(Position position, int64_t claim_results) {
  if (position.left == 0) return Serve(position.goal + 1, claim_results);
  if (thorough_ && !MayLeadOn(position)) return false;
  const Option& option = puzzle_->options[position.option];
  const uint32_t still_needed = option.risky ? 1 : position.left;
  --position.left;
  while (position.next + still_needed <= option.candidates.end) {
    const Candidate candidate = puzzle_->candidates[position.next++];
    const Slot& slot = puzzle_->slots[candidate.slot];
    if (candidate.unreadable && IsFree(option, slot)) {
      return Stop(Outcome::Kind::kUnreadableDevice, position.option, candidate.slot);
    }
    if (RepeatsTwin(*puzzle_, slot) || !puzzle_->Fits(option, candidate)) continue;
    if (puzzle_->RuleAgainst(option, candidate) != kNone) continue;
    if (!Spend()) return false;
    puzzle_->Push(position.option, candidate);
    if (Fill(position, claim_results)) return true;
    puzzle_->Pop();
    if (stopped_ || !thorough_) break;
  }
  stopped_ = stopped_ || !thorough_;
  return false;
}

bool Search::MayLeadOn(const Position& position) {
  const std::optional<Obstacle> obstacle = bounds_.Check(*puzzle_, position);
  budget_ -= bounds_.TakeWork() / kWorkPerStep;
  // Of the many dead ends, one that names a rule tells a person most.
  if (obstacle && outcome_.obstacle.rule == kNone) outcome_.obstacle = *obstacle;
  return !obstacle;
}

bool Search::Spend() { return budget_-- > 0 || Stop(Outcome::Kind::kOutOfBudget); }

bool Search::Stop(Outcome::Kind kind, uint32_t option, uint32_t slot) {
  outcome_ = {.kind = kind, .option = option, .slot = slot};
  stopped_ = true;
  return false;
}

}  // namespace berth::devices
