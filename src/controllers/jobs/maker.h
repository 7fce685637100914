#pragma once

#include <span>
#include <string>

#include "controllers/jobs/calls.h"
#include "controllers/jobs/refusals.h"
#include "controllers/jobs/resource_quotas.h"
#include "controllers/jobs/tracker.h"
#include "model/jobs/accessories.h"
#include "model/jobs/chores.h"

namespace berth::jobs {

// Creates what a Job owns. Every name is fixed by the Job, so a creation that is repeated finds the first one.
// The pointers must outlive the tasks.
class Maker {
 public:
  // Between two batches the Job is judged again.
  static constexpr size_t kPodsInABatch = 64;

  struct Parts {
    kube::Loop& loop;
    Calls& calls;
    Tracker& tracker;
    stored_pod::Previewer& previewer;
    const ResourceQuotas& quotas;
  };

  explicit Maker(const Parts& parts)
      : loop_(parts.loop),
        calls_(parts.calls),
        tracker_(parts.tracker),
        previewer_(parts.previewer),
        quotas_(parts.quotas),
        turns_(parts.loop) {}

  // The chores from `provision` on, as far as the first that is refused.
  Making Make(Tracked* tracked, const Job* job, const Status* status, const Chores* chores);
  live::Attempt SetGroupAside(Tracked* tracked);
  // Deletes the plugins' objects. Volume claims stay for as long as the Job.
  live::Attempt Withdraw(const Job* job);

 private:
  Making CheckBeforeAsking(Tracked* tracked, const Job* job, const Status* status, const Minimum* minimum);
  Making Provide(const Job* job, const Accessory* accessory);
  Making CreateAccessory(const Job* job, const Accessory* accessory);
  Making AgreeOnGroup(Tracked* tracked, const Job* job, const Minimum* minimum);
  live::Attempt CreateMinimum(Tracked* tracked, const Job* job, const Status* status,
                              std::span<const Vacancy> vacancies, Made* made);
  Making CreateBatch(const Job* job, const Status* status, std::span<const Vacancy> vacancies);
  live::Attempt CreatePod(const Job* job, const Status* status, Vacancy vacancy, Made* first_refusal);
  // Tells the feed of the object, whether this or an earlier request made it.
  Making TakeIn(live::Feed* feed, const Job* job, std::string name, kube::Reply reply);

  kube::Loop& loop_;
  Calls& calls_;
  Tracker& tracker_;
  stored_pod::Previewer& previewer_;
  const ResourceQuotas& quotas_;
  // By namespace: one Job at a time makes its minimum under a ResourceQuota.
  live::Turns turns_;
};

}  // namespace berth::jobs
