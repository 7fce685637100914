#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "core/engine/cache/part.h"

namespace berth::core {

// Owns the pods. A changed pod is taken out of every sum at once, and put back when the objects that it depends on are
// in too.
class PodCache : CachePart {
 public:
  explicit PodCache(Cache& cache) : CachePart(cache) {}

  void Put(api::Pod object);
  void Erase(std::string_view key);
  Pod* Find(std::string_view key);
  // Null if there is none, or it is another of that name.
  Pod* Find(const api::Ref& ref);
  StringTable<Pod>& all() { return pods_; }
  [[nodiscard]] const StringTable<Pod>& all() const { return pods_; }

  // Has the pod read again at the next Settle.
  void Refresh(Pod& pod);
  void RefreshIf(const std::function<bool(const Pod&)>& chosen);
  void NoteVolumesChanged() { volumes_changed_ = true; }
  void NoteNeighbourRules(const api::Pod& pod);
  // Refreshes the pods that those two bear on.
  void RefreshOutdated();
  void AttachStale();
  [[nodiscard]] bool any_stale() const { return !stale_pods_.empty(); }

  // Gives a pod that waits its shape or its blocker.
  void AttachPending(Pod& pod);
  // The shape with all that placement reads. Sets `solo`.
  std::shared_ptr<const Shape> Placeable(Pod& pod, Shape::Key shape);
  // Puts a pod on its gang's waiting list, or takes it off.
  void Enlist(Pod& pod);
  void Delist(Pod& pod);
  // Notes that an assigned pod is being bound.
  void MarkBinding(Pod& pod, uint64_t moment);
  void MakeSolo(Pod& pod);
  // Gives a profile to each of the gang's waiting pods that has none, after other pods' rules have refused one. False
  // if each had one.
  bool Profile(GangInfo& gang);

  // Whether any running pod is known to end.
  [[nodiscard]] bool knows_ends() const { return pods_with_ends_ > 0; }
  // Whether any pod says that it may be moved.
  [[nodiscard]] bool any_movable() const { return movable_ > 0; }

 private:
  bool UpdateInPlace(Pod& pod, api::Pod& object);
  void Detach(Pod& pod);
  void Attach(Pod& pod);
  void AttachPlaced(Pod& pod, bool ours);
  void TellUnreadable(const Pod& pod);

  StringTable<Pod> pods_;
  // By key, what each pod has last been told of its annotations.
  StringMap<std::vector<std::string>> unreadable_;
  // Keys, since a pod may be erased before the next Settle.
  std::vector<std::string> stale_pods_;
  std::unordered_set<Pod*> pending_with_volumes_;
  bool volumes_changed_ = false;
  bool profiles_outdated_ = false;
  int64_t pods_with_ends_ = 0;
  int64_t movable_ = 0;
};

}  // namespace berth::core
