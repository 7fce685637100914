#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/engine/actions/context.h"
#include "core/engine/actions/evict.h"

namespace berth::core {

// Settles what berth and another writer have both given out. The API server stores one device in two claims and binds
// pods to a full node, so another scheduler, or a leader that has yet to learn that it was replaced, can cause either.
//
// Of the claims that overbook a device, a counter or a capacity, those that are dearest to undo keep it. The rest give
// way: their pods are not bound, those that are bound are evicted, and the allocation is cleared. Of two that have
// started, the later goes. Another scheduler's pod is never disturbed.
class ConflictResolver {
 public:
  ConflictResolver(Context& context, Evictor& evictor) : context_(context), evictor_(evictor) {}

  // On a settled cache, which must be settled again if this returns true. Costs nothing while no claims collide.
  bool Review();

  // Why a pod that the engine has placed should not be bound after all.
  [[nodiscard]] std::optional<std::string> ObjectionTo(const Pod& pod) const;

 private:
  using Pair = std::pair<api::Ref, api::Ref>;

  std::vector<Claim*> Contenders();
  void Report(std::vector<Collision> collisions);
  void EvictUsers(const Claim& claim, const std::string& cause, bool started);
  void Release(Claim& claim);

  Context& context_;
  Evictor& evictor_;
  // The keys of the claims that were overbooked at the last review.
  std::vector<std::string> contenders_;
  // What was reported of each collision that lasts: whether it is being repaired.
  std::map<Pair, bool> reported_;
};

}  // namespace berth::core
