#pragma once

#include <optional>
#include <string>

#include "controllers/jobs/calls.h"
#include "controllers/jobs/tracker.h"
#include "model/jobs/accessories.h"
#include "model/jobs/chores.h"

namespace berth::jobs {

// Creates what a Job owns. Every name is fixed by the Job, so a creation that is repeated finds the first one.
// The pointers must outlive the tasks.
class Maker {
 public:
  using Making = live::Task<Result<void, Refusal>>;

  Maker(kube::Loop& loop, Calls& calls, Tracker& tracker) : loop_(loop), calls_(calls), tracker_(tracker) {}

  // The chores from `rehearse` on, as far as the first that is refused.
  Making Make(Tracked* tracked, const Job* job, const Status* status, const Chores* chores);
  // Deletes the plugins' objects. Volume claims stay for as long as the Job.
  live::Attempt Withdraw(const Job* job);

 private:
  Making Rehearse(const Job* job, const Status* status);
  Making Provide(const Job* job, const Accessory* accessory);
  Making CreateAccessory(const Job* job, const Accessory* accessory);
  Making AgreeOnGroup(Tracked* tracked, const Job* job, const Minimum* minimum);
  Making CreatePods(const Job* job, const Status* status, const std::vector<Vacancy>* vacancies);
  live::Attempt CreatePod(const Job* job, const Status* status, Vacancy vacancy, bool* invalid);
  // Tells the feed of the object, whether this or an earlier request made it.
  Making CreateWatched(live::Feed* feed, const Job* job, std::string name, std::string manifest);

  kube::Loop& loop_;
  Calls& calls_;
  Tracker& tracker_;
};

}  // namespace berth::jobs
