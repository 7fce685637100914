#include "model/jobs/cron_job.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/text.h"
#include "k8s/api/decode.h"
#include "model/jobs/documents.h"
#include "model/jobs/job.h"

namespace berth::jobs {
namespace {

using std::chrono::minutes;

// The name says which run it is, so a repeated creation finds the first.
NewJob RunAt(const CronJob& cron, Instant time) {
  const std::string name =
      fmt::format("{}-{}", cron.meta.name, std::chrono::floor<minutes>(time).time_since_epoch().count());
  Tree job = OwnedBy(kCronJobType, cron.meta, kJobType, name);
  Tree& metadata = job["metadata"];
  for (const auto& [key, value] : cron.job_meta.labels) metadata["labels"][key] = value;
  PassOnSettings(cron.meta, metadata);
  for (const auto& [key, value] : cron.job_meta.annotations) metadata["annotations"][key] = value;
  metadata["annotations"]["volcano.sh/cronjob-scheduled-timestamp"] = cron.schedule->Format(time);
  job["spec"] = Tree::parse(cron.job_spec);
  return {.name = name, .manifest = TextOf(job)};
}

// The minute in its name. A Job that a user made by hand has none, or one that makes no sense.
std::optional<Instant> MinuteOf(const CronJob& cron, const OwnedJob& job) {
  const std::string_view name = job.ref.name;
  if (!name.starts_with(cron.meta.name + "-")) return std::nullopt;
  const std::optional<int64_t> minute = ParseWholeNumber(name.substr(cron.meta.name.size() + 1));
  const Instant latest = job.created + std::chrono::hours(1);
  if (!minute || *minute > std::chrono::floor<minutes>(latest).time_since_epoch().count()) return std::nullopt;
  const Instant time{minutes(*minute)};
  return cron.last_scheduled || time + minutes(1) > cron.meta.created ? std::optional(time) : std::nullopt;
}

void ReadSchedule(api::Json spec, CronJob& cron) {
  const std::string_view zone = spec["timeZone"].View();
  if (const Result<> known = zone.empty() ? Result<>() : CheckTimeZone(zone); !known) {
    cron.problem = "spec.timeZone: " + known.error().message;
  } else if (Result<Schedule> schedule = Schedule::Parse(spec["schedule"].View(), zone)) {
    cron.schedule = *std::move(schedule);
  } else {
    cron.problem = "spec.schedule: " + schedule.error().message;
  }
}

// Found now, and not when the first run is due.
std::string ProblemOfTemplate(const CronJob& cron) {
  api::JsonParser parser;
  const Result<api::Json> sample = parser.Parse(RunAt(cron, cron.meta.created).manifest);
  const std::string problem = sample ? ReadJob(*sample).problem : sample.error().message;
  return problem.empty() ? "" : "spec.jobTemplate: " + problem;
}

Tree CronStatusOf(const std::vector<api::Ref>& active, std::optional<Instant> scheduled,
                  std::optional<Instant> succeeded) {
  Tree status = Tree::object();
  for (const api::Ref& job : active) {
    status["active"].push_back({{"apiVersion", kJobType.api_version},
                                {"kind", kJobType.kind},
                                {"namespace", job.ns},
                                {"name", job.name},
                                {"uid", job.uid}});
  }
  if (scheduled) status["lastScheduleTime"] = FormatTime(*scheduled);
  if (succeeded) status["lastSuccessfulTime"] = FormatTime(*succeeded);
  return status;
}

std::vector<api::Ref> BeyondHistory(const CronJob& cron, const OwnedJobs& jobs) {
  std::vector<api::Ref> beyond;
  for (const bool succeeded : {true, false}) {
    std::vector<const OwnedJob*> ended;
    for (const auto& [name, job] : jobs) {
      const Phase phase = job.status.phase;
      if (IsFinal(phase) && !job.deleted && (phase == Phase::kCompleted) == succeeded) ended.push_back(&job);
    }
    std::ranges::stable_sort(ended, {}, &OwnedJob::created);
    const int64_t excess = std::ssize(ended) - (succeeded ? cron.successes_kept : cron.failures_kept);
    for (int64_t i = 0; i < excess; ++i) beyond.push_back(ended[i]->ref);
  }
  return beyond;
}

// Of the runs that were missed, only the latest is made up for. Returns its time if it is to start.
std::optional<Instant> PlanRun(const CronJob& cron, const std::vector<api::Ref>& active, std::optional<Instant> last,
                               Instant now, CronChores& chores) {
  const Schedule& schedule = *cron.schedule;
  const Instant since = last.value_or(cron.meta.created);
  // Two runs in one minute would have one name.
  if (const Instant next = std::chrono::floor<minutes>(since) + minutes(1); last && now < next) {
    chores.wake = next;
    return std::nullopt;
  }
  const std::optional<Instant> due = schedule.Last(since, now);
  chores.wake = schedule.First(due.value_or(since));
  if (!due || (last && std::chrono::floor<minutes>(*due) == std::chrono::floor<minutes>(*last))) return std::nullopt;
  if (cron.starting_deadline && std::chrono::floor<std::chrono::seconds>(now - *due) > *cron.starting_deadline) {
    chores.omission = fmt::format("the run of {} is past its startingDeadlineSeconds", schedule.Format(*due));
    return std::nullopt;
  }
  if (!active.empty() && cron.concurrency == CronJob::Concurrency::kForbid) {
    chores.omission = fmt::format("the run of {} waits for Job {} to finish, since concurrencyPolicy is Forbid",
                                  schedule.Format(*due), active.front().name);
    return std::nullopt;
  }
  if (cron.concurrency == CronJob::Concurrency::kReplace) chores.replace = active;
  chores.create = RunAt(cron, *due);
  return due;
}

}  // namespace

CronJob ReadCronJob(api::Json json) {
  using enum CronJob::Concurrency;
  const api::Json spec = json["spec"];
  const api::Json job = spec["jobTemplate"];
  const api::Json status = json["status"];
  const std::string_view policy = spec["concurrencyPolicy"].View();
  CronJob cron{.meta = api::DecodeMeta(json["metadata"], "default"),
               .scheduler_name = api::DecodeString(job["spec"]["schedulerName"], "volcano"),
               .concurrency = policy == "Forbid"    ? kForbid
                              : policy == "Replace" ? kReplace
                                                    : kAllow,
               .suspended = spec["suspend"].Bool(),
               .successes_kept = api::DecodeCount(spec["successfulJobsHistoryLimit"], 3),
               .failures_kept = api::DecodeCount(spec["failedJobsHistoryLimit"], 1),
               .job_meta = {.labels = api::DecodeLabels(job["metadata"]["labels"]),
                            .annotations = api::DecodeLabels(job["metadata"]["annotations"])},
               .job_spec = job["spec"] ? job["spec"].Dump() : "{}",
               .last_scheduled = status["lastScheduleTime"].Time(),
               .last_succeeded = status["lastSuccessfulTime"].Time()};
  if (const api::Json deadline = spec["startingDeadlineSeconds"]) {
    cron.starting_deadline = std::chrono::seconds(api::DecodeCount(deadline));
  }
  for (const api::Json& each : status["active"].Items()) {
    cron.active.push_back({.ns = cron.meta.ns, .name = each["name"].String(), .uid = each["uid"].String()});
  }
  ReadSchedule(spec, cron);
  if (cron.schedule) cron.problem = ProblemOfTemplate(cron);
  return cron;
}

CronChores ChoresOf(const CronJob& cron, const OwnedJobs& jobs, Instant now) {
  std::vector<api::Ref> active;
  std::optional<Instant> scheduled = cron.last_scheduled;
  std::optional<Instant> succeeded = cron.last_succeeded;
  for (const auto& [name, job] : jobs) {
    scheduled = std::max(scheduled, MinuteOf(cron, job));
    if (!IsFinal(job.status.phase)) active.push_back(job.ref);
    if (job.status.phase == Phase::kCompleted) succeeded = std::max(succeeded, std::optional(job.status.changed));
  }
  CronChores chores{.forget = BeyondHistory(cron, jobs)};
  if (cron.problem.empty() && !cron.suspended) {
    scheduled = std::max(scheduled, PlanRun(cron, active, scheduled, now, chores));
  }
  const Tree stored = CronStatusOf(cron.active, cron.last_scheduled, cron.last_succeeded);
  if (Tree wanted = CronStatusOf(active, scheduled, succeeded); wanted != stored) {
    chores.status_patch = TextOf(MergePatch(stored, std::move(wanted)));
  }
  return chores;
}

bool HasRecorded(const CronJob& cron, const OwnedJob& job) {
  return MinuteOf(cron, job) <= cron.last_scheduled &&
         (job.status.phase != Phase::kCompleted || job.status.changed <= cron.last_succeeded);
}

}  // namespace berth::jobs
