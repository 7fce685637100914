#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/engine/engine.h"
#include "k8s/api/json.h"
#include "model/usage/stay.h"

namespace berth::usage {

// Notes when each pod with GPUs came to its node and when it ended, until that has been stored.
class Tracker {
 public:
  struct Account {
    Stays stays;
    // How far counting has gone, or is going. Later news of an earlier end is dated after it.
    Instant horizon;
    // A stay has begun or ended since counting last began, and when that was.
    bool changed = true;
    std::optional<Duration> counted_at;
  };

  explicit Tracker(const core::Engine& engine) : engine_(engine) {}

  // The engine must have been told first.
  void Put(api::Json json, Instant now);
  void Erase(const api::Ref& pod, Instant now);
  // Asks the engine about so many of the pods that it had yet to count when they were put. False if it knew none.
  bool Settle(size_t most);
  [[nodiscard]] bool settled() const { return unsettled_.empty(); }
  // Ends the stays of terminating pods whose nodes have gone silent. It looks at so many, and the next call goes on.
  void NoteLosses(size_t most);

  // By namespace.
  StringMap<Account>& accounts() { return accounts_; }

 private:
  struct Pod {
    api::Ref ref;
    Instant start;
    std::optional<Instant> end;
    Outcome outcome = Outcome::kStopped;
    bool found_ended = false;
    bool was_deleted = false;
    bool has_gpus = false;
    // Empty until the engine has been asked.
    std::vector<std::string> stays;
  };

  // False if the engine has yet to count the pod.
  bool Ask(Pod& pod);
  void End(Pod& pod, Instant when, Outcome outcome);

  const core::Engine& engine_;
  StringMap<Account> accounts_;
  // By key, each pod that has a node and may have GPUs.
  StringTable<Pod> pods_;
  std::set<std::string> unsettled_;
  std::set<std::string> terminating_;
  std::string last_terminating_;
};

}  // namespace berth::usage
