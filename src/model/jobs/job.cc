#include "model/jobs/job.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "model/jobs/names.h"

namespace berth::jobs {
namespace {

constexpr std::array<std::string_view, 8> kEventNames = {
    "*", "PodFailed", "PodEvicted", "PodPending", "TaskCompleted", "TaskFailed", "Unknown", "JobUpdated"};
constexpr std::array<std::string_view, 9> kActionNames = {"SyncJob",          "RestartJob",   "RestartTask",
                                                          "RestartPartition", "RestartPod",   "AbortJob",
                                                          "ResumeJob",        "TerminateJob", "CompleteJob"};

}  // namespace

std::string_view NameOf(Event event) { return kEventNames.at(std::to_underlying(event)); }
std::string_view NameOf(Action action) { return kActionNames.at(std::to_underlying(action)); }
std::optional<Event> EventNamed(std::string_view name) { return Named<Event>(kEventNames, name); }
std::optional<Action> ActionNamed(std::string_view name) { return Named<Action>(kActionNames, name); }

int32_t Job::replicas() const {
  int32_t sum = 0;
  for (const Task& task : tasks) sum += task.replicas;
  return sum;
}

int32_t Job::task_minimums() const {
  int32_t sum = 0;
  for (const Task& task : tasks) sum += task.min_available;
  return sum;
}

const Task* Job::FindTask(std::string_view name) const {
  const auto found = std::ranges::find(tasks, name, &Task::name);
  return found == tasks.end() ? nullptr : &*found;
}

std::string Job::PodName(const Task& task, int32_t index) const {
  return fmt::format("{}-{}-{}", meta.name, task.name, index);
}

std::string Job::GroupName() const { return meta.uid.empty() ? meta.name : meta.name + "-" + meta.uid; }

}  // namespace berth::jobs
