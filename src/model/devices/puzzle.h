#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "model/devices/charges.h"
#include "model/devices/demand.h"
#include "model/devices/inventory.h"
#include "model/devices/screen.h"
#include "model/devices/view.h"

namespace berth::devices {

inline constexpr uint32_t kNone = UINT32_MAX;

// Consecutive entries of one of a Puzzle's lists.
struct Range {
  uint32_t begin = 0;
  uint32_t end = 0;

  [[nodiscard]] uint32_t size() const { return end - begin; }
  [[nodiscard]] bool empty() const { return begin == end; }
  template <typename List>
  [[nodiscard]] auto of(List& list) const {
    return std::span(list).subspan(begin, size());
  }
};

// Anything that picks use up: a counter, one capacity of one shareable device, or a quota key.
struct Meter {
  Quantity room;
  Quantity size;
  // Shared by the counters of one family, or the capacities of one name.
  uint32_t family = 0;
};

struct Draw {
  Quantity amount;
  uint32_t meter = 0;
};

// One device of the node. Everything after `offer` is filled in only once it is a candidate.
struct Slot {
  Offer offer;
  bool candidate = false;
  bool shareable = false;
  // Shareable, and shared before the search began.
  bool shared = false;
  // The meters of its capacities, if it is shareable.
  Range capacities;
  // What it draws from counters; the meters of the first set that it draws on; and the first slot with that parent.
  Range counter_draws;
  Range parent;
  uint32_t first_sibling = 0;
  // The slot before it that the claims cannot tell from it. See FindTwins.
  uint32_t twin = kNone;

  uint32_t picks = 0;
  uint32_t last_claim = kNone;

  // A shareable device draws on its counters once, however many share it.
  [[nodiscard]] bool draws_counters() const { return !shareable || (!shared && picks == 0); }
};

// A device that suits an option.
struct Candidate {
  uint32_t slot = 0;
  // From the device's capacities and from quota.
  Range draws;
  // It is an error for the search to get as far as this one.
  bool unreadable = false;
};

// One way to serve a request.
struct Option {
  const Ask* ask = nullptr;
  uint32_t claim = 0;
  // Bit i of the ask's constraints is rule first_rule + i.
  uint32_t first_rule = 0;
  uint32_t count = 0;
  Range candidates;
  Tally tally;
  // Whether there are enough candidates, and no more than a claim can hold.
  bool possible = false;
  // It has an unreadable candidate or a broken rule, so that trying it may end the search with an error.
  bool risky = false;
  // For All, a rule that its own devices break.
  uint32_t broken_rule = kNone;
};

// One request of one claim.
struct Goal {
  const Request* request = nullptr;
  uint32_t claim = 0;
  Range options;
  // The fewest devices that the claim's later requests need.
  int64_t least_after = 0;
  bool risky = false;
};

// One constraint of one claim.
struct Rule {
  const api::DeviceConstraint* spec = nullptr;
  uint32_t claim = 0;
  // Where its entries start in `values` and `value_uses`.
  uint32_t first = 0;
  uint32_t picks = 0;

  [[nodiscard]] bool is_match() const { return spec->kind == api::DeviceConstraint::Kind::kMatch; }
};

struct Pick {
  uint32_t option = 0;
  Candidate candidate;
  uint32_t previous_claim = kNone;
};

// Whether the picks so far leave the device to this option.
bool IsFree(const Option& option, const Slot& slot);

// The claims of one pod and the devices of one node, reduced to numbers, with the picks made so far. It is reused from
// one search to the next, so that an ordinary search allocates no memory.
class Puzzle {
 public:
  // With `limits`, unreadable devices are passed over: the search without limits has had its chance to report them.
  void Pose(const View& view, std::span<const Wanted> claims, const SearchOptions& search,
            std::span<const Limit> limits);

  // Whether the device is free, and each meter has room for what it draws.
  [[nodiscard]] bool Fits(const Option& option, const Candidate& candidate) const;
  // A rule that the candidate would break, or kNone.
  [[nodiscard]] uint32_t RuleAgainst(const Option& option, const Candidate& candidate) const;
  // Equal for slots whose attribute is equal. It is the first such slot.
  [[nodiscard]] uint32_t ValueOf(const Rule& rule, uint32_t slot) const { return values_[rule.first + slot]; }

  void Push(uint32_t option, const Candidate& candidate);
  void Pop();

  std::vector<Goal> goals;
  std::vector<Option> options;
  std::vector<Candidate> candidates;
  std::vector<Slot> slots;
  std::vector<Rule> rules;
  std::vector<Meter> meters;
  std::vector<Draw> draws;
  uint32_t families = 0;
  // See SearchOptions.
  std::optional<int32_t> aim;
  // In order of claim and request.
  std::vector<Pick> picks;

 private:
  void AddClaim(const Demand& demand, uint32_t claim);
  void AddRule(const api::DeviceConstraint& spec, uint32_t claim);
  void AddOption(const Demand& demand, Option option);
  void AddCandidate(const Ask& ask, uint32_t slot);
  void FillSlot(uint32_t index);
  uint32_t FirstMeterOf(Edition& edition);
  uint32_t FamilyOfCapacity(std::string_view key);
  uint32_t RuleBrokenByAll(const Option& option);
  void CountValues(const Option& option, uint32_t slot, int sign);
  void DrawMeters(const Candidate& candidate, int sign);

  std::span<const Limit> limits_;
  Withheld withheld_;
  std::vector<uint32_t> values_;
  std::vector<uint32_t> value_uses_;
  std::vector<std::pair<const Edition*, uint32_t>> edition_meters_;
  std::vector<std::pair<std::string_view, uint32_t>> capacity_families_;
  // By the first meter of a counter set.
  std::vector<uint32_t> first_child_;
  std::vector<std::pair<std::string_view, uint32_t>> sorted_values_;
};

}  // namespace berth::devices
