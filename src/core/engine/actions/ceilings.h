#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "core/engine/actions/evict.h"

namespace berth::core {

// Deals with pods that take a queue above its capability behind the scheduler's back, by nodeName or a resize.
class Ceilings {
 public:
  Ceilings(Context& context, Evictor& evictor) : context_(context), evictor_(evictor) {}

  // Warns those of the pods that have grown past a ceiling. Each comes with what it was counted for before.
  void WarnGrown(const std::vector<std::pair<api::Ref, Amounts>>& grown);
  // Evicts the pods whose warning is over, and withdraws the warnings that no ceiling and no gang calls for.
  void Enforce();
  [[nodiscard]] std::optional<Instant> next_due() const { return next_due_; }

 private:
  void HurryLeavers();

  Context& context_;
  Evictor& evictor_;
  std::optional<Instant> next_due_;
};

}  // namespace berth::core
