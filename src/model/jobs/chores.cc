#include "model/jobs/chores.h"

#include <algorithm>

#include "model/jobs/progress.h"

namespace berth::jobs {
namespace {

Chores ChoresAtTheEnd(const Job& job, const Status& status, const Observed& observed, Instant now) {
  Chores chores{.drop_group = observed.group.has_value()};
  for (const auto& [name, pod] : observed.pods) {
    if (pod.present() && !pod.finished()) chores.dismiss.push_back(name);
  }
  chores.withdraw =
      std::ranges::any_of(status.resources, [](const auto& each) { return each.first.starts_with("plugin-"); });
  chores.expire = IsFinal(status.phase) && job.ttl && status.changed + *job.ttl <= now;
  return chores;
}

std::vector<Vacancy> VacanciesOf(const std::vector<TaskState>& tasks) {
  std::vector<Vacancy> vacancies;
  for (const TaskState& task : tasks) {
    for (int32_t index = 0; task.open && index < task.spec->replicas; ++index) {
      if (task.replicas[index].vacant()) vacancies.push_back({.task = task.spec, .index = index});
    }
  }
  return vacancies;
}

Chores ChoresWhileActive(const Job& job, const Status& status, const Observed& observed, const Priorities& priorities) {
  if (job.unusable) return {};
  const Record record = status.record.value_or(Record());
  const std::vector<TaskState> tasks = Survey(job, record, observed.pods);
  Chores chores{.dismiss = PodsToDismiss(job, tasks, observed.pods)};
  if (status.phase == Phase::kRestarting) {
    chores.drop_group = observed.group && GivesUpGroup(record);
    return chores;
  }

  const bool bare = observed.pods.empty();
  const bool outdated = record.provisioned != job.generation && !(job.plugins.names().empty() && job.volumes.empty());
  // A Job that cannot make its pods gives its room back, and asks again once a rehearsal has passed.
  if (bare && observed.refusal && observed.group) return {.drop_group = true};
  chores.group = MinimumOf(job, tasks, priorities);
  if (observed.group && IsAdmitted(*observed.group)) chores.create = VacanciesOf(tasks);
  const bool retrying = bare && observed.refusal;
  // The pods of a single task are refused alike, so there a rehearsal would only cost a request.
  chores.rehearse = retrying || (bare && !chores.create.empty() && (job.tasks.size() > 1 || outdated));
  chores.provision = outdated && (retrying || !bare || !chores.create.empty());
  return chores;
}

}  // namespace

Chores ChoresOf(const Job& job, const Status& status, const Observed& observed, const Priorities& priorities,
                Instant now) {
  Chores chores = IsActive(status.phase) ? ChoresWhileActive(job, status, observed, priorities)
                                         : ChoresAtTheEnd(job, status, observed, now);
  for (const auto& [name, pod] : observed.pods) {
    if (pod.half_deleted && pod.presence == Presence::kTerminating) chores.dismiss.push_back(name);
  }
  return chores;
}

}  // namespace berth::jobs
