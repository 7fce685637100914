#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <vector>

#include "core/ledger/ledger.h"

namespace berth::core {

using Keys = std::vector<ResourceId>;

// Whether the pod is on its way out, and not so overdue that it cannot be counted on to go.
bool IsLeaving(const Pod& pod, Instant now);
// The same for a claim that no pod uses any more.
bool IsLeaving(const Claim& claim, Instant now);
// Whether others still have what a nominated pod is to get.
bool IsStillTaken(Ledger& ledger, const Pod& pod);

// The pods and claims that a plan has removed out of the ledger, within a trial, to see what would fit without them.
class Vacancy {
 public:
  struct Entry {
    Pod* pod = nullptr;
    Assignment assignment;
    // False once it has been put back.
    bool out = true;
    // The keys on which its queue was above deserved, if it is reclaimed.
    Keys borrowed;
    // How many devices were freed with it.
    int64_t devices = 0;

    [[nodiscard]] bool victim() const { return out && assignment.state != State::kTerminating; }
  };

  // A trial that also forgets what was removed during it.
  class Attempt {
   public:
    explicit Attempt(Vacancy& vacancy) : vacancy_(vacancy), trial_(vacancy.ledger_), mark_(vacancy.entries_.size()) {}
    Attempt(const Attempt&) = delete;
    Attempt& operator=(const Attempt&) = delete;
    ~Attempt();

    void Keep();
    // The index of its first entry.
    [[nodiscard]] size_t mark() const { return mark_; }

   private:
    Vacancy& vacancy_;
    Trial trial_;
    size_t mark_;
    bool kept_ = false;
  };

  // Claims that `claimant`'s pods name are never removed. It may be null. An `entitled` one, which is within its
  // queue's stated share, does not count on another queue's pods that may take long to stop.
  Vacancy(Ledger& ledger, const Gang* claimant, bool entitled = false)
      : ledger_(ledger), claimant_(claimant), entitled_(entitled) {}

  // Also removes the claims that would then be deallocated, and ends the promise to a victim's gang.
  void Remove(Pod& pod, Keys borrowed = {});
  void Remove(Claim& claim);
  // From now on, what the pod owns is not put back while the pod is out.
  void NoteOwner(const Pod& pod) { owners_[pod.object.meta.uid] = &pod; }
  // Whatever on the node is leaving.
  void RemoveLeaving(Node& node, Instant now);

  // Puts back the victims from index `from` on that can be reprieved, the last removed first. `blocks` may tell at a
  // glance that one cannot; `harmless` judges it once it is back. With `whole_gangs`, a gang stays out altogether
  // unless what can come back makes its minimum, and a subgroup likewise.
  struct Judge {
    std::function<bool(const Entry&)> blocks;
    std::function<bool(const Entry&)> harmless;
    bool whole_gangs = true;
  };
  void Reprieve(size_t from, const Judge& judge);

  // Assumes the chosen entries that are out, as terminating.
  void Return(const std::function<bool(const Entry&)>& chosen);
  // Returns everything else, and renews the promises to gangs that lost no pod.
  void ReturnAll();

  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  // Rises whenever a pod may have been put back.
  [[nodiscard]] uint64_t returns() const { return returns_; }

 private:
  // Whether a pod that owns this one is out, so that it would be deleted anyway.
  [[nodiscard]] bool IsOrphaned(const Pod& pod) const;
  [[nodiscard]] bool WouldBeFreed(const Claim& claim) const;
  void PutBack(const Entry& entry, State state);
  void ReprieveOfGang(const std::vector<Entry*>& entries, const Judge& judge);

  Ledger& ledger_;
  const Gang* claimant_;
  bool entitled_;
  std::vector<Entry> entries_;
  // These are not rolled back; what is stale in them is told by the ledger.
  std::map<Claim*, Allocation> allocations_;
  std::vector<Claim*> removed_claims_;
  std::vector<Gang*> waived_;
  StringMap<const Pod*> owners_;
  uint64_t returns_ = 0;
};

}  // namespace berth::core
