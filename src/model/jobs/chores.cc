#include "model/jobs/chores.h"

#include <algorithm>

#include "model/jobs/progress.h"
#include "model/workload/annotations.h"
#include "model/workload/sharing.h"

namespace berth::jobs {
namespace {

Chores ChoresAtTheEnd(const Job& job, const Status& status, const Observed& observed, Instant now) {
  const bool paused = status.phase == Phase::kAborting || status.phase == Phase::kAborted;
  Chores chores{.drop_group = observed.group && !paused,
                .set_group_aside = observed.group && paused && !IsSetAside(*observed.group)};
  for (const auto& [name, pod] : observed.pods) {
    if (pod.present() && !pod.finished()) chores.dismiss.push_back(name);
  }
  chores.withdraw =
      std::ranges::any_of(status.resources, [](const auto& each) { return each.first.starts_with("plugin-"); });
  chores.expire = IsFinal(status.phase) && job.ttl && status.changed + *job.ttl <= now;
  return chores;
}

Chores ChoresWhileActive(const Job& job, const Status& status, const Observed& observed, const Priorities& priorities) {
  if (job.unusable) return {};
  const Record record = status.record.value_or(Record());
  const std::vector<TaskState> tasks = Survey(job, record, observed.pods);
  Chores chores{.dismiss = PodsToDismiss(job, tasks, observed.pods)};
  if (status.phase == Phase::kRestarting) {
    chores.drop_group = observed.group && GivesUpGroup(record);
    // Its status would else call for the next restart before the scheduler has renewed it.
    chores.set_group_aside =
        observed.group && !chores.drop_group && RestartsWhole(record) && IsStranded(*observed.group);
    return chores;
  }

  chores.bare = std::ranges::all_of(observed.pods, [](const auto& each) { return each.second.finished(); });
  const bool outdated = record.provisioned != job.generation && !(job.plugins.names().empty() && job.volumes.empty());
  const bool retrying = chores.bare && observed.refusal;
  // A Job that cannot make its pods gives back what is held for it, and asks again once it could make them.
  chores.set_group_aside = retrying && observed.group && !IsSetAside(*observed.group);
  if (chores.set_group_aside) return chores;
  chores.group = MinimumOf(job, tasks, priorities);
  if (observed.group && IsAdmitted(*observed.group)) chores.create = VacanciesOf(tasks, *chores.group);
  chores.provision = outdated && (retrying || !chores.bare || !chores.create.pods.empty());
  return chores;
}

// The eviction of one pod restarts the Job, while others may still be saving their work. The scheduler evicts those by
// their time, or takes the notice back.
void SpareThoseWithNotice(const Job& job, const Observed& observed, Instant now, Chores& chores) {
  const bool job_asks = !workload::Setting(job.meta, workload::kEvictionNotice).empty();
  const auto is_saving = [&](const std::string& name) {
    const PodState& pod = observed.pods.at(name);
    return (job_asks || pod.asks_for_notice) && pod.evict_at > now && pod.phase == PodPhase::kRunning &&
           !pod.interrupted();
  };
  // The group carries the Job's request for notice.
  if (std::erase_if(chores.dismiss, is_saving) > 0) chores.drop_group = chores.set_group_aside = false;
}

}  // namespace

Chores ChoresOf(const Job& job, const Status& status, const Observed& observed, const Priorities& priorities,
                Instant now) {
  Chores chores = IsActive(status.phase) ? ChoresWhileActive(job, status, observed, priorities)
                                         : ChoresAtTheEnd(job, status, observed, now);
  if (IsActive(status.phase)) SpareThoseWithNotice(job, observed, now, chores);
  for (const auto& [name, pod] : observed.pods) {
    if (pod.needs_deleting && pod.presence == Presence::kTerminating) chores.dismiss.push_back(name);
    if (pod.given_up_at() && *pod.given_up_at() <= now) chores.give_up.push_back(name);
  }
  return chores;
}

}  // namespace berth::jobs
