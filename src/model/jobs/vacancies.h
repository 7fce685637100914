#pragma once

#include <cstdint>
#include <vector>

#include "model/jobs/group.h"
#include "model/jobs/replicas.h"

namespace berth::jobs {

struct Vacancy {
  const Task* task = nullptr;
  int32_t index = 0;
};

struct Vacancies {
  std::vector<Vacancy> pods;
  // They are what the minimum lacks. If not, they are elastic.
  bool of_minimum = false;
};

// The pods to make now. The minimum comes first and alone, so that elastic pods cannot use up a ResourceQuota before
// it. Elastic pods are then kept a little ahead of those that the scheduler has placed.
Vacancies VacanciesOf(const std::vector<TaskState>& tasks, const Minimum& minimum);

}  // namespace berth::jobs
