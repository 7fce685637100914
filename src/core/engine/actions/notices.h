#pragma once

#include <map>
#include <optional>
#include <vector>

#include "core/engine/actions/warnings.h"

namespace berth::core {

// Puts off the eviction of a gang whose pods have asked for notice, until they have saved their work or their time is
// up. Meanwhile they count as terminating.
class Notices {
 public:
  Notices(Context& context, Warnings& warnings) : context_(context), warnings_(warnings) {}

  // Hands out the evictions that need no notice, and keeps the others. `pods` are those of the plan, in order.
  void Issue(EvictionPlan plan, const Unit& pods);
  // Hands out those whose notice is over, and takes back those that are no longer needed, or with `halted`, all.
  void Review(bool halted);
  [[nodiscard]] std::optional<Instant> next_due() const { return next_due_; }

 private:
  struct Pending {
    std::vector<Eviction> evictions;
    // Some of its pods have gone, so the rest is of no use.
    bool begun = false;
  };

  [[nodiscard]] bool IsSaving(const Pod& pod) const;
  [[nodiscard]] bool IsNeeded(const Pod& pod) const;
  void Cancel(Pod& pod);

  Context& context_;
  Warnings& warnings_;
  std::map<workload::GangKey, Pending> pending_;
  std::optional<Instant> next_due_;
};

}  // namespace berth::core
