#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "k8s/api/json.h"
#include "model/jobs/owned_job.h"
#include "model/jobs/schedule.h"

// Volcano's CronJob.
namespace berth::jobs {

inline constexpr api::Type kCronJobType = {.api_version = "batch.volcano.sh/v1alpha1", .kind = "CronJob"};

struct CronJob {
  enum class Concurrency : uint8_t { kAllow, kForbid, kReplace };

  api::Meta meta;
  std::string scheduler_name;
  std::optional<Schedule> schedule;
  Concurrency concurrency = Concurrency::kAllow;
  bool suspended = false;
  std::optional<Duration> starting_deadline;
  int32_t successes_kept = 0;
  int32_t failures_kept = 0;
  // Of the template.
  api::Meta job_meta;
  std::string job_spec;
  // Why it starts nothing, as "field: cause". Empty if it may.
  std::string problem;

  // Its status, as stored.
  std::vector<api::Ref> active;
  std::optional<Instant> last_scheduled;
  std::optional<Instant> last_succeeded;
};

// What is wrong with its schedule or its template goes into `problem`. Throws FieldError for anything else.
CronJob ReadCronJob(api::Json json);

// To be done in this order.
struct CronChores {
  std::vector<api::Ref> replace;
  std::optional<NewJob> create;
  // The `status` of a merge patch, or empty.
  std::string status_patch;
  // Finished Jobs beyond the history's limits.
  std::vector<api::Ref> forget;
  // Why the latest run has not started, if it has not.
  std::string omission;
  std::optional<Instant> wake;
};

CronChores ChoresOf(const CronJob& cron, const OwnedJobs& jobs, Instant now);

// Whether the stored status would still be right if that finished Job were gone.
bool HasRecorded(const CronJob& cron, const OwnedJob& job);

}  // namespace berth::jobs
