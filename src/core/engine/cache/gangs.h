#pragma once

#include <map>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "core/engine/cache/part.h"

namespace berth::core {

// Owns the gangs, and works out each one's minimum, queue and priority.
class GangCache : CachePart {
 public:
  explicit GangCache(Cache& cache) : CachePart(cache) {}

  void PutGroup(api::PodGroup object);
  void EraseGroup(const workload::GangKey& key);
  GangInfo* Find(const workload::GangKey& key);
  std::map<workload::GangKey, GangInfo>& all() { return gangs_; }
  [[nodiscard]] const std::map<workload::GangKey, GangInfo>& all() const { return gangs_; }
  // Forgets a gang that has no pods and no object, and that nothing points to any more.
  void Dismiss(const GangInfo& gang);

  void Join(Pod& pod);
  void CountMember(Pod& pod, int sign);
  void RefreshPodsOf(std::string_view ns, std::string_view controller);

  // A touched gang is resolved at the next Settle, and advanced by the lifecycle.
  void Touch(GangInfo& gang);
  void TouchGangsOf(const api::Meta& workload);
  void TouchAll();
  // Those that have pod sets.
  void TouchDescribed();
  void ResolveTouched();
  [[nodiscard]] bool any_touched() const { return !touched_.empty(); }
  // Each once, by key.
  const std::vector<GangInfo*>& SortTouched();
  std::vector<GangInfo*> TakeTouched();

  void Unadmit(GangInfo& gang);
  void DropNomination(GangInfo& gang);

 private:
  GangInfo& Named(const workload::GangKey& key);
  void RefreshMembers(GangInfo& gang);
  void Resolve(GangInfo& gang);
  // False if its members must be read again first.
  bool ReadSpec(GangInfo& gang, const Pod* member);
  void ResolveQueue(GangInfo& gang, const Pod* member);
  Queue& QueueOf(const GangInfo& gang, const workload::Membership* member);
  void MoveToQueue(GangInfo& gang, Queue& queue);
  [[nodiscard]] int32_t PriorityOf(const GangInfo& gang) const;

  std::map<workload::GangKey, GangInfo> gangs_;
  // Their members, by the name of their controller, and of the workload behind that.
  std::set<std::pair<std::string_view, Pod*>> by_controller_;
  std::vector<GangInfo*> touched_;
  bool all_touched_ = false;
};

}  // namespace berth::core
