#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "k8s/runtime/controller.h"
#include "k8s/runtime/reconciler.h"

namespace berth::admission {

// Tells what was already suspended when berth first ran in this cluster. That outlives the process on the root Queue,
// as the creation time of the newest such object.
class Adoption {
 public:
  // `listed` is called when `can_settle` may have become true.
  Adoption(const live::Services& services, std::function<void()> listed);

  [[nodiscard]] bool can_settle() const { return queues_->synced(); }
  [[nodiscard]] bool settled() const { return until_.has_value(); }
  // Once, with all that is suspended now.
  void Settle(const std::vector<const api::Meta*>& suspended);
  [[nodiscard]] bool Predates(const api::Meta& object) const;

  void Stop() { storing_.Stop(); }
  [[nodiscard]] bool idle() const { return storing_.idle(); }

 private:
  void PutQueue(api::Json json);
  live::Task<live::Revisit> Store();

  live::Services services_;
  Instant started_;
  std::optional<api::Ref> root_;
  std::optional<Instant> stored_;
  std::optional<Instant> until_;
  // In the process that adopts the cluster. Creation times, in whole seconds, are less exact.
  std::optional<std::set<std::string>> uids_;
  live::Feed* queues_;
  live::Reconciler storing_;
};

}  // namespace berth::admission
