#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "core/engine/actions/context.h"
#include "core/engine/actions/evict.h"
#include "core/engine/actions/holders.h"

namespace berth::core {

// Keeps gangs out of what is reserved for others: for the holders, and for gangs that are restarting. Nothing here may
// be called during a trial.
class Reservations {
 public:
  using Room = std::shared_ptr<const ReservedRoom>;

  // What a gang must keep out of.
  struct Bar {
    // Null if there are no such nodes.
    Room room;
    // Set if it may not have what it needs of a ceiling, or of the whole cluster.
    std::optional<Refusal> withheld;
  };

  struct Passage {
    std::optional<Refusal> withheld;
    // It has started in what is reserved, because it says that it will end in time.
    bool on_estimate = false;
  };

  Reservations(Context& context, Evictor& evictor) : context_(context), evictor_(evictor) {}

  Holders& holders() { return holders_; }
  [[nodiscard]] std::optional<Instant> next_due() const { return any_enforced_ ? holders_.next_due() : std::nullopt; }
  void Changed(const Changes& changes);
  void Started(const Unit& pods);
  // Chooses the holders anew, and has those tried again whose quota others may have used up. True if there is a new
  // one.
  bool Review();

  // What is kept for restarting gangs.
  Bar Kept(const GangInfo& gang);
  // The same for a gang that is not queued, whatever it is owed.
  Room KeptFromAll(const Gang& gang);
  // Whether the gang might have to keep out of more than that. Cheap.
  bool Concerns(const GangInfo& gang) { return !Concerning(gang).empty(); }
  // For a gang that fits: calls `start` with ever less to keep out of, as far as the rules allow, until it succeeds.
  Passage Pass(GangInfo& gang, const std::function<bool(const ReservedRoom*)>& start);
  // For one that would evict, or be admitted by amounts.
  Bar Against(GangInfo& gang);
  // The gang that has first call on the part of its queue's stated share that this one would reclaim. Empty if none
  // has.
  std::string OwedTheShareOf(const GangInfo& gang);

 private:
  std::vector<Holder*> Concerning(const GangInfo& gang);
  std::vector<Holder*> Binding(GangInfo& gang);
  bool Look(Holder& holder);
  bool ShouldLookAgain(Holder& holder);
  Bar BarOf(const GangInfo& gang, const std::vector<Holder*>& holders);
  Room Merge(std::vector<Room> parts);
  [[nodiscard]] std::optional<Refusal> Withholds(const Holder& holder, const GangInfo& gang) const;
  [[nodiscard]] bool Spares(const Holder& holder, const GangInfo& gang) const;
  [[nodiscard]] bool CanAwaitItsShare(const Holder& holder) const;
  [[nodiscard]] bool CouldEvict(const Holder& reservation, const GangInfo& gang) const;
  [[nodiscard]] bool Binds(const Keeps::Keep& keep, const GangInfo& gang) const;
  void Enforce(const GangInfo& gang, const std::vector<Holder*>& holders);

  Context& context_;
  Evictor& evictor_;
  Holders holders_{context_};
  // By the serials of their parts.
  std::map<std::vector<uint64_t>, Room> merged_;
  bool any_enforced_ = false;
};

}  // namespace berth::core
