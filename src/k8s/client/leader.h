#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "k8s/client/loop.h"
#include "k8s/client/transport.h"

namespace berth::kube {

struct LeaseOptions {
  std::string ns;
  std::string name;
  // Unique to this process; see UniqueIdentity.
  std::string identity;
  // Others take over this long after they last saw the lease change.
  Duration lease_duration = std::chrono::seconds(15);
  // The leader gives up this long after it sent its last renewal that succeeded. Must be below `lease_duration`.
  Duration renew_deadline = std::chrono::seconds(10);
  // Between tries. Must be below `renew_deadline`.
  Duration retry_period = std::chrono::seconds(2);
};

// The callbacks must not destroy their elector.
struct LeaderCallbacks {
  std::function<void()> started;
  // Final: the elector does nothing more. The owner should exit, since what it knows is no longer the whole truth.
  std::function<void(const std::string& why)> lost;
};

// The host's name and a random suffix.
std::string UniqueIdentity();

// Competes for a Lease, in a way that interoperates with other Kubernetes components, and renews it once held. Starts
// when made. Give it a transport of its own, so that renewals never wait behind other work.
class LeaderElector {
 public:
  LeaderElector(Loop& loop, Transport& transport, LeaseOptions options, LeaderCallbacks callbacks);
  LeaderElector(LeaderElector&&) noexcept;
  LeaderElector& operator=(LeaderElector&&) noexcept;
  ~LeaderElector();

  // Reads the clock, so it is false from the renew deadline on, even if the process was paused and `lost` has not run
  // yet. Ask before every write: see HttpOptions::may_write.
  [[nodiscard]] bool leading() const;
  // Why the Lease could not be read or written at the last try. Empty if it could.
  [[nodiscard]] const std::string& trouble() const;

  // Stops leading or competing at once, and hands back a held lease so that another need not wait for it to expire.
  // Calls `done` from the loop within `retry_period`, whether or not that worked. `lost` is not called.
  void Release(std::function<void()> done);

 private:
  class Machine;
  std::unique_ptr<Machine> machine_;
};

}  // namespace berth::kube
