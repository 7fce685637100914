#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "k8s/api/object.h"
#include "k8s/client/watcher.h"

namespace berth::scheduler {

// Volcano's scheduler name, which is also that of its Lease.
inline constexpr std::string_view kVolcanoName = "volcano";
inline constexpr std::string_view kVolcanoNamespace = "volcano-system";

// A program of Volcano's.
struct VolcanoPart {
  std::string_view lease;
  // Its pods' label `app`.
  std::string_view app;
  // What stands still while berth may not look for the Lease, for the log.
  std::string_view without;
};

inline constexpr VolcanoPart kVolcanoScheduler = {
    .lease = kVolcanoName, .app = "volcano-scheduler", .without = "deciding nothing"};
inline constexpr VolcanoPart kVolcanoControllers = {
    .lease = "vc-controller-manager", .app = "volcano-controller", .without = "running no Volcano Jobs"};

// Tells whether one of those is running. It may run without a Lease, and outside the cluster, so a fresh Lease
// and a running pod of its Deployment each count.
class Rival {
 public:
  // `changed` is called when `synced` or `evidence` may have changed.
  Rival(kube::Loop& loop, kube::Transport& transport, const VolcanoPart& part, std::function<void()> changed);

  // To be told of every object that the watches bring or take.
  void Put(const api::Object& object);
  void Erase(const api::Object& object);

  [[nodiscard]] bool synced() const { return lease_watcher_.synced(); }
  // What shows that it is running, for people. Empty if nothing does.
  [[nodiscard]] std::string evidence() const;

 private:
  void PutLease(api::Json lease);
  // Counts `sign` until it is withdrawn, or for `span` at most.
  void Note(const std::string& sign, std::optional<Duration> span);
  void Withdraw(const std::string& sign);

  kube::Loop& loop_;
  VolcanoPart part_;
  std::function<void()> changed_;
  // Each with the timer that ends it.
  StringMap<kube::Handle> signs_;
  std::optional<Instant> renewed_;
  kube::Watcher lease_watcher_;
};

}  // namespace berth::scheduler
