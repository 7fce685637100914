#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "controllers/cleanup/countdown.h"
#include "controllers/settings/cleanup.h"
#include "k8s/runtime/controller.h"
#include "k8s/runtime/reconciler.h"

namespace berth::cleanup {

struct Subject {
  std::string api_version;
  std::string kind;
  api::Ref ref;
};

// One workload, looked at for one cause.
struct Case {
  Subject subject;
  // Gets the events too, as what will be left: the RayJob of a cluster.
  std::optional<Subject> bystander;
  Cause cause = Cause::kIdle;
  // Nearest first, as last seen. The subject's own annotations are read afresh, and go ahead of these.
  std::vector<Scope> scopes;
  Reading reading;
  // The subject was seen to carry a clock for this cause.
  bool has_clock = false;
  // How many GPUs it holds now.
  std::function<int64_t()> gpus;
};

// Carries out the countdown: keeps the clock on the workload, warns, and ends it.
class Reaper {
 public:
  Reaper(const live::Services& services, const Settings& settings);

  // Whether the rules switch this case on, so that a reading is worth taking. Reports a rule that cannot be read.
  bool Wanted(const Case& each);
  // Whether Tend would read or write anything.
  [[nodiscard]] bool HasWork(const Case& each) const;
  // Gives the time until there is more to do if the readings stay idle.
  live::Task<live::Revisit> Tend(Case each);
  // The workload is gone.
  void Forget(const std::string& uid) { notes_.erase(uid); }

 private:
  struct Notes {
    std::string problem;
    // A clock that berth wrote, for a kind that it does not watch.
    bool gpu_clock = false;
  };

  live::Task<Result<std::optional<api::Meta>>> Fetch(Subject subject);
  live::Task<Result<>> Announce(const Case* each, std::string_view reason, std::string message);
  live::Task<Result<>> Store(const Case* each, const api::Meta* fresh, std::optional<Clock> clock);
  live::Task<Result<>> End(const Case* each, const api::Meta* fresh, Instant since);
  void Tell(const Case& each, std::string_view reason, const std::string& message, bool warning);

  live::Services services_;
  const Settings& settings_;
  StringTable<Notes> notes_;
};

}  // namespace berth::cleanup
