#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "core/engine/actions/context.h"

namespace berth::core {

// A gang for which nodes or quota are kept as they come free.
struct Holder {
  // A queue's capability of one key.
  struct Ceiling {
    const Queue* queue = nullptr;
    ResourceId key;

    bool operator==(const Ceiling&) const = default;
  };

  GangInfo* gang = nullptr;
  Instant since;
  bool of_nodes = false;
  std::vector<Ceiling> ceilings;
  // It may have kept a gang out.
  bool enforced = false;

  // Where and when it could start, as of the moment `found_in`, which is 0 if that is of no use.
  std::shared_ptr<const ReservedRoom> room;
  std::optional<Instant> start;
  bool ready = false;
  uint64_t found_in = 0;
  Instant found_at;
  // There may be a better place by now.
  bool outdated = false;
  int64_t search_steps = 0;

  [[nodiscard]] EquivalenceClass& equals() const { return *gang->filing.equals; }
};

// Greater outranks.
std::tuple<bool, int32_t, int32_t> Precedence(const GangInfo& gang);

// Chooses the gangs that hold reservations: as many as do not compete for nodes or for a ceiling. That is done only
// when another gang is about to start.
class Holders {
 public:
  explicit Holders(Context& context) : context_(context) {}

  // The class has just been put to sleep.
  void Refused(EquivalenceClass& equals);
  // The gang has just been filed again, or is about to be dismissed.
  void Refiled(const GangInfo& gang);
  // Has them chosen anew at the next Settle.
  void Contest() { contested_ = true; }
  // True if it has chosen a new one.
  bool Settle();
  // The holder can never have its place, as far as is known.
  void GiveUp(const Holder& holder);

  // Each gives way to those before it.
  std::list<Holder>& all() { return holders_; }
  // It has waited for so long that it goes before gangs of a better rank.
  [[nodiscard]] bool IsOverdue(const GangInfo& gang) const;
  // When time alone may change the choice.
  [[nodiscard]] std::optional<Instant> next_due() const { return next_due_; }

 private:
  struct Claim {
    GangInfo* gang = nullptr;
    bool lacks_nodes = false;
    bool mature = false;
    bool overdue = false;
    bool owed = false;
    // Its place among the present holders, or else the greatest.
    size_t seniority = SIZE_MAX;
    // Only between claims that are both new.
    Place worth;
  };

  // Its quota allows its minimum, and the empty cluster would hold it as far as is known.
  [[nodiscard]] bool LacksOnlyNodes(const EquivalenceClass& equals) const;
  [[nodiscard]] bool LacksOnlyCeiling(const EquivalenceClass& equals) const;
  std::optional<Claim> ClaimOf(GangInfo& gang, const Holder* incumbent, size_t seniority);
  bool Beats(const Claim& a, const Claim& b);
  // What the claim can hold beside the holders that go before it. No gang if nothing.
  Holder Remainder(const Claim& claim, const std::vector<const Holder*>& before);
  void Challenge(EquivalenceClass& equals);
  std::vector<Claim> BestClaims();
  void Release(const Holder& holder);
  void WakeKeptOut(const Holder& holder);

  Context& context_;
  std::list<Holder> holders_;
  bool contested_ = false;
  Instant settled_at_;
  std::optional<Instant> next_due_;
};

}  // namespace berth::core
