#include "controllers/cleanup/ray_answers.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

namespace berth::cleanup {
namespace {

using State = Reading::State;

// Ray's libraries leave these behind for good. They are judged by the resources that they hold, which are none.
constexpr auto kBookkeepers = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"_dataset_stats_actor", "_StatsActor"},
    {"ActorLocationTracker", "ActorLocationTracker"},
    {"AutoscalingCoordinator", "_AutoscalingCoordinatorActor"},
    {"AutoscalingRequester", "AutoscalingRequester"},
    {"_train_state_actor", "TrainStateActor"},
});

double NumberIn(api::Json number) {
  const std::string text = number.Dump();
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  if (end == text.c_str()) number.Reject("is not a number");
  return value;
}

// `number` counts units of so many milliseconds, and may have a fraction.
void NoteActivity(Reading& reading, api::Json number, double unit) {
  constexpr double kLatest = 1e14;
  const double millis = number ? NumberIn(number) * unit : 0;
  if (!(millis > 0 && millis < kLatest)) return;
  const Instant time{Duration(static_cast<int64_t>(millis))};
  reading.last_active = std::max(reading.last_active.value_or(time), time);
}

void Worsen(Reading& reading, State state, std::string_view detail) {
  if (reading.state != State::kIdle) return;
  reading.state = state;
  reading.detail = detail;
}

void JudgeComponents(api::Json components, Reading& reading) {
  if (!components["driver"]) components.Reject("has no driver component");
  components.ForEachField([&](std::string_view, api::Json component) {
    if (reading.state != State::kIdle) return;
    const std::string_view state = component["is_active"].View();
    if (state == "ACTIVE") Worsen(reading, State::kActive, "the cluster is active");
    if (state != "INACTIVE") Worsen(reading, State::kUnknown, "the dashboard cannot tell whether it is active");
    NoteActivity(reading, component["last_activity_at"], 1000);
  });
}

void JudgeJobs(api::Json jobs, Reading& reading) {
  if (!jobs.is_array()) jobs.Reject("is not a list");
  for (const api::Json job : jobs.Items()) {
    const std::string_view status = job["status"].View();
    if (status != "SUCCEEDED" && status != "FAILED" && status != "STOPPED") {
      return Worsen(reading, State::kActive, "a job is pending or running");
    }
    NoteActivity(reading, job["start_time"], 1);
    NoteActivity(reading, job["end_time"], 1);
  }
}

void JudgeServe(api::Json serve, Reading& reading) {
  if (!serve.is_object()) serve.Reject("is not an object");
  serve["applications"].ForEachField(
      [&](std::string_view, api::Json) { Worsen(reading, State::kActive, "Ray Serve has an application"); });
}

// Reads a list of the State API. Returns its counts.
api::Json JudgeList(api::Json answer, bool (*is_live)(api::Json entry), std::string_view detail, Reading& reading) {
  const api::Json list = answer["data"]["result"];
  if (!answer["result"].Bool() || !list["result"].is_array()) answer.Reject("is not a list");
  const std::vector<api::Json> entries = list["result"].Items();
  if (std::ranges::any_of(entries, is_live)) Worsen(reading, State::kActive, detail);
  if (std::cmp_greater(list["num_filtered"].Int(), entries.size()) || !list["partial_failure_warning"].View().empty() ||
      !list["warnings"].Items().empty()) {
    Worsen(reading, State::kUnknown, "the dashboard gave an incomplete list");
  }
  return list;
}

// Ray cuts a list at 10,000 entries before it filters them.
void RequireUncut(api::Json list, Reading& reading) {
  if (list["num_after_truncation"].Int() < list["total"].Int()) {
    Worsen(reading, State::kUnknown, "the dashboard gave an incomplete list");
  }
}

void JudgeActors(api::Json answer, Reading& reading) {
  const auto is_live = [](api::Json actor) {
    const std::pair identity(actor["ray_namespace"].View(), actor["class_name"].View());
    return actor["state"].View() != "DEAD" && std::ranges::count(kBookkeepers, identity) == 0;
  };
  RequireUncut(JudgeList(answer, is_live, "an actor is alive", reading), reading);
}

void JudgePlacementGroups(api::Json answer, Reading& reading) {
  const auto is_live = [](api::Json group) { return group["state"].View() != "REMOVED"; };
  RequireUncut(JudgeList(answer, is_live, "a placement group exists", reading), reading);
}

// Here `total` includes the history that Ray has dropped, so it tells nothing. An actor's tasks count with the actor.
void JudgeTasks(api::Json answer, Reading& reading) {
  const auto is_live = [](api::Json task) {
    return task["state"].View() != "FINISHED" && task["state"].View() != "FAILED";
  };
  JudgeList(answer, is_live, "a task is pending or running", reading);
}

void JudgeResources(api::Json answer, Reading& reading) {
  if (!answer["result"].Bool() || !answer["data"].is_object()) answer.Reject("is not a status");
  // Version 2 of Ray's autoscaler publishes none. Actors, tasks and placement groups then show what is held.
  const api::Json status = answer["data"]["clusterStatus"];
  if (!status) return;
  const api::Json load = status["loadMetricsReport"];
  if (!load["usage"].is_object()) load.Reject("has no usage");
  load["usage"].ForEachField([&](std::string_view, api::Json used_and_total) {
    const std::vector<api::Json> amounts = used_and_total.Items();
    if (amounts.empty()) used_and_total.Reject("is empty");
    if (NumberIn(amounts.front()) != 0) Worsen(reading, State::kActive, "resources are in use");
  });
  for (const std::string_view demand : {"resourceDemand", "pgDemand", "requestDemand"}) {
    if (!load[demand].Items().empty()) Worsen(reading, State::kActive, "resources are asked for");
  }
}

constexpr auto kQuestions = std::to_array<Question>({
    {.topic = "activity", .path = "/api/component_activities", .read = JudgeComponents},
    {.topic = "actors",
     .path = "/api/v0/actors?limit=100&filter_keys=state&filter_predicates=%21%3D&filter_values=DEAD",
     .read = JudgeActors},
    {.topic = "tasks",
     .path = "/api/v0/tasks?limit=100&filter_keys=state&filter_predicates=%21%3D&filter_values=FINISHED"
             "&filter_keys=state&filter_predicates=%21%3D&filter_values=FAILED"
             "&filter_keys=type&filter_predicates=%21%3D&filter_values=ACTOR_TASK",
     .read = JudgeTasks},
    {.topic = "placement groups",
     .path = "/api/v0/placement_groups?limit=100&filter_keys=state&filter_predicates=%21%3D&filter_values=REMOVED",
     .read = JudgePlacementGroups},
    {.topic = "resources", .path = "/api/cluster_status", .read = JudgeResources},
    {.topic = "Serve", .path = "/api/serve/applications/", .optional = true, .read = JudgeServe},
    // Last, since the times of its jobs show work that began and ended during the other questions.
    {.topic = "jobs", .path = "/api/jobs/", .read = JudgeJobs},
});

}  // namespace

std::span<const Question> DashboardQuestions() { return kQuestions; }

void Judge(const Question& question, std::string_view answer, Reading& reading) {
  api::JsonParser parser;
  const Result<api::Json> json = parser.Parse(answer);
  try {
    if (json) return question.read(*json, reading);
  } catch (const api::FieldError&) {  // NOLINT(bugprone-empty-catch): the same as text that is not JSON.
  }
  Worsen(reading, State::kUnknown, fmt::format("the dashboard's answer on {} cannot be read", question.topic));
}

}  // namespace berth::cleanup
