#include "scheduler/usage/past.h"

#include <algorithm>
#include <span>

#include "model/usage/report.h"

namespace berth::usage {
namespace {

void AddUse(const Payer& payer, GpuMicroseconds time, Instant from, Instant to, core::Past& past) {
  past.use.push_back(
      {.queue = payer.queue, .user = payer.user, .gpu_seconds = GpuSeconds(time), .at = from + ((to - from) / 2)});
}

void AddRun(const Job& job, core::Past& past) {
  // How long a job would have run is not known if it was stopped.
  if (job.outcome != Outcome::kStopped)
    past.runs.push_back({.user = job.user, .gpus = job.whole_gpus(), .length = job.ran});
}

}  // namespace

core::Past PastOf(const Records& records) {
  core::Past past;
  for (const DayOfNamespace& each : DaysIn(records)) {
    for (const auto& [payer, time] : each.day->usage) AddUse(payer, time, each.date, each.until, past);
  }
  for (const FinishedJob& each : JobsIn(records)) AddRun(*each.job, past);
  return past;
}

void AddToPast(const Step& step, Instant from, core::Past& past) {
  for (const auto& [key, time] : step.added) {
    const auto& [date, payer] = key;
    AddUse(payer, time, std::max<Instant>(from, date),
           std::min<Instant>(step.record.until, date + std::chrono::days(1)), past);
  }
  for (const Job& job : std::span(step.record.finished).last(step.finished)) AddRun(job, past);
}

}  // namespace berth::usage
