#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "k8s/api/scheduling.h"
#include "model/jobs/replicas.h"
#include "model/jobs/status.h"

// Readings of how far a Job has come.
namespace berth::jobs {

// Sets the pod counts of `status`. A pod that has finished counts even when it is gone.
void Count(const std::vector<TaskState>& tasks, const PodStates& pods, Status& status);

struct Outcome {
  Phase phase = Phase::kCompleted;
  std::string reason;
  std::string message;
};

// Completed or Failed, once the pods have decided that.
std::optional<Outcome> OutcomeOf(const Job& job, const std::vector<TaskState>& tasks, bool running);

// What the first task that may not start yet waits for. Empty if there is none.
std::string DescribeBlockedTask(const Job& job, const std::vector<TaskState>& tasks);

// The names of the pods that a restart or a smaller spec gives up, and that have not been asked to leave.
std::vector<std::string> PodsToDismiss(const Job& job, const std::vector<TaskState>& tasks, const PodStates& pods);

// A Job that restarts whole after a failure joins the line again at its end.
bool GivesUpGroup(const Record& record);
bool RestartsWhole(const Record& record);

bool HasRun(const Status& status);

// It asks for nothing, and only keeps its Job's place in line.
bool IsSetAside(const api::PodGroup& group);

// Part of it runs, and the scheduler has all the other pods but cannot place them.
bool IsStranded(const api::PodGroup& group);

// The scheduler's message, without the place in line. Empty if there is none.
std::string_view CauseOfWait(const api::PodGroup& group);

bool DiffersOnlyInNumbers(std::string a, std::string b);

}  // namespace berth::jobs
