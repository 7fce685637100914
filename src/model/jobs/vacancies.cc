#include "model/jobs/vacancies.h"

#include <algorithm>
#include <span>
#include <utility>

namespace berth::jobs {
namespace {

// A task may have half as many elastic pods waiting as it has pods on nodes, so it grows by half with each round.
// The tasks of a Job share these bounds, but each has a pod of its own waiting, since they may need different nodes.
constexpr int32_t kFewestAhead = 8;
constexpr int32_t kMostAhead = 256;

struct Headcount {
  int32_t waiting = 0;
  int32_t placed = 0;
  int32_t succeeded = 0;
};

Headcount HeadcountOf(const TaskState& task) {
  Headcount count;
  for (const Replica& replica : task.replicas) {
    if (replica.present() == nullptr || replica.failed()) continue;
    ++(replica.succeeded() ? count.succeeded : replica.pod->node.empty() ? count.waiting : count.placed);
  }
  return count;
}

// By whole partitions, since the scheduler starts no part of one.
void AddVacancies(const TaskState& task, const Minimum::OfTask& part, int32_t sharers, std::vector<Vacancy>& required,
                  std::vector<Vacancy>& elastic) {
  const int32_t size = task.spec->partitions ? task.spec->partitions->size : 1;
  const Headcount count = HeadcountOf(task);
  const int32_t unplaced = std::max(std::max(part.members, part.partitions * size) - count.placed - count.succeeded, 0);
  const int32_t window = std::max(std::clamp(count.placed / 2, kFewestAhead / sharers, kMostAhead / sharers), 1);
  int32_t missing = unplaced - count.waiting;
  int32_t ahead = window - std::max(-missing, 0);
  for (int32_t first = 0; first < task.spec->replicas && (size > 1 || missing > 0 || ahead > 0); first += size) {
    const bool needed = missing > 0;
    const std::span<const Replica> partition = std::span(task.replicas).subspan(first, size);
    if (!needed && ahead <= 0 && std::ranges::none_of(partition, &Replica::present)) continue;
    for (int32_t index = first; index < first + size; ++index) {
      if (!task.replicas[index].vacant()) continue;
      (needed ? required : elastic).push_back({.task = task.spec, .index = index});
      --(needed ? missing : ahead);
    }
  }
}

}  // namespace

Vacancies VacanciesOf(const std::vector<TaskState>& tasks, const Minimum& minimum) {
  const auto has_more = [](const TaskState& task) {
    return task.open && std::ranges::any_of(task.replicas, &Replica::vacant);
  };
  const auto sharers = static_cast<int32_t>(std::ranges::count_if(tasks, has_more));
  std::vector<Vacancy> required;
  std::vector<Vacancy> elastic;
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (has_more(tasks[i])) AddVacancies(tasks[i], minimum.tasks[i], sharers, required, elastic);
  }
  if (required.empty()) return {.pods = std::move(elastic)};
  return {.pods = std::move(required), .of_minimum = true};
}

}  // namespace berth::jobs
