#include "model/jobs/job_flow.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "k8s/api/decode.h"
#include "model/jobs/documents.h"
#include "model/jobs/job.h"

namespace berth::jobs {
namespace {

constexpr const char* kFlowKey = "volcano.sh/createdByJobFlow";
constexpr const char* kTemplateKey = "volcano.sh/createdByJobTemplate";
constexpr size_t kMostSteps = 1024;
constexpr size_t kLongestLabelValue = 63;

// The lists of a flow's status that are final.
constexpr std::array<std::pair<Phase, const char*>, 3> kEndedLists = {
    {{Phase::kCompleted, "completedJobs"}, {Phase::kFailed, "failedJobs"}, {Phase::kTerminated, "terminatedJobs"}}};

const char* ListFor(Phase phase) {
  for (const auto& [ended, list] : kEndedLists) {
    if (phase == ended) return list;
  }
  if (phase == Phase::kNone || phase == Phase::kPending) return "pendingJobs";
  return phase == Phase::kAborting || phase == Phase::kAborted ? "unKnowJobs" : "runningJobs";
}

std::string ProblemOfSteps(const std::vector<JobFlow::Step>& steps) {
  if (steps.empty() || steps.size() > kMostSteps) return fmt::format("spec.flows: needs 1 to {} steps", kMostSteps);
  StringMap<std::vector<size_t>> followers;
  std::vector<size_t> unmet;
  std::vector<size_t> reached;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (!followers.try_emplace(steps[i].name).second) {
      return fmt::format("spec.flows[{}].name: an earlier step is called \"{}\"", i, steps[i].name);
    }
    unmet.push_back(steps[i].after.size());
    if (steps[i].after.empty()) reached.push_back(i);
  }
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const std::string& target : steps[i].after) {
      std::vector<size_t>* others = Find(followers, target);
      if (others == nullptr) return fmt::format("spec.flows[{}].dependsOn: there is no step \"{}\"", i, target);
      others->push_back(i);
    }
  }
  while (!reached.empty()) {
    const size_t step = reached.back();
    reached.pop_back();
    for (const size_t follower : followers.at(steps[step].name)) {
      if (--unmet[follower] == 0) reached.push_back(follower);
    }
  }
  const auto stuck = std::ranges::find_if(unmet, [](size_t count) { return count > 0; });
  if (stuck == unmet.end()) return "";
  return fmt::format("spec.flows[{}].dependsOn: leads into a cycle", stuck - unmet.begin());
}

// The field that tells the items of both lists apart, or null.
const char* MergeKeyOf(const Tree& list, const Tree& patch) {
  if (!list.is_array() || !patch.is_array() || patch.empty()) return nullptr;
  for (const char* key : {"mountPath", "name"}) {
    const auto has_key = [key](const Tree& item) { return item.contains(key); };
    if (std::all_of(list.begin(), list.end(), has_key) && std::all_of(patch.begin(), patch.end(), has_key)) return key;
  }
  return nullptr;
}

void Overlay(Tree& base, const Tree& patch) {
  if (base.is_object() && patch.is_object()) {
    for (const auto& field : patch.items()) Overlay(base[field.key()], field.value());
  } else if (const char* key = MergeKeyOf(base, patch)) {
    StringMap<size_t> places;
    for (size_t i = 0; i < base.size(); ++i) places.emplace(TextOf(base[i][key]), i);
    for (const Tree& item : patch) Overlay(base[places.emplace(TextOf(item[key]), base.size()).first->second], item);
  } else {
    base = patch;
  }
}

// Volcano's CRD writes these into every patch, where they would undo what the template says.
Tree WithoutDefaults(Tree patch) {
  const auto drop = [](Tree& object, const char* field, const Tree& value) {
    if (object.contains(field) && object[field] == value) object.erase(field);
  };
  drop(patch, "queue", "default");
  drop(patch, "maxRetry", 3);
  if (patch.contains("tasks")) {
    for (Tree& task : patch["tasks"]) drop(task, "maxRetry", 3);
  }
  return patch;
}

std::string JobNameOf(const JobFlow& flow, std::string_view step) { return fmt::format("{}-{}", flow.meta.name, step); }

NewJob JobOfStep(const JobFlow& flow, const JobFlow::Step& step, const JobTemplate& source) {
  const std::string name = JobNameOf(flow, step.name);
  Tree job = OwnedBy(kJobFlowType, flow.meta, kJobType, name);
  Tree& metadata = job["metadata"];
  // The work is that of whoever submits the flow, and not of the template's author.
  api::Meta settings = source.meta;
  settings.annotations.erase("berth.dev/user");
  PassOnSettings(settings, metadata);
  PassOnSettings(flow.meta, metadata);
  for (const auto& [key, maker] : {std::pair(kFlowKey, flow.meta.name), std::pair(kTemplateKey, step.name)}) {
    const std::string value = flow.meta.ns + "." + maker;
    metadata["annotations"][key] = value;
    if (value.size() <= kLongestLabelValue) metadata["labels"][key] = value;
  }
  job["spec"] = Tree::parse(source.spec);
  if (!step.patch.empty()) Overlay(job["spec"], WithoutDefaults(Tree::parse(step.patch)));
  return {.name = name, .manifest = TextOf(job)};
}

Tree ConditionOf(const OwnedJob& job) {
  Tree condition = {{"createTime", FormatTime(job.created)}};
  if (job.status.phase != Phase::kNone) condition["phase"] = NameOf(job.status.phase);
  if (!job.status.running_duration.empty()) condition["runningDuration"] = job.status.running_duration;
  for (const auto& [task, phases] : job.status.task_counts) {
    for (const auto& [phase, count] : phases) condition["taskStatusCount"][task]["phase"][phase] = count;
  }
  return condition;
}

Tree HistoryOf(const OwnedJob& job) {
  constexpr size_t kMostPhasesShown = 8;
  const Status& status = job.status;
  Tree entry = {{"name", job.ref.name}, {"startTimestamp", FormatTime(job.created)}};
  if (status.phase != Phase::kNone) entry["state"] = NameOf(status.phase);
  if (status.retry_count > 0) entry["restartCount"] = status.retry_count;
  if (IsFinal(status.phase)) entry["endTimestamp"] = FormatTime(status.changed);
  const std::vector<Transition>& phases = status.conditions;
  for (size_t i = phases.size() - std::min(phases.size(), kMostPhasesShown); i < phases.size(); ++i) {
    Tree span = {{"state", NameOf(phases[i].phase)}, {"startTimestamp", FormatTime(phases[i].at)}};
    if (i + 1 < phases.size()) span["endTimestamp"] = FormatTime(phases[i + 1].at);
    entry["runningHistories"].push_back(std::move(span));
  }
  return entry;
}

bool IsOver(std::string_view flow_phase) { return flow_phase == "Succeed" || flow_phase == "Failed"; }

std::string PhaseOfFlow(const JobFlow& flow, const StringMap<Phase>& phases) {
  if (IsOver(flow.phase)) return flow.phase;
  size_t completed = 0;
  bool begun = flow.phase == "Running";
  for (const JobFlow::Step& step : flow.steps) {
    const Phase* phase = Find(phases, JobNameOf(flow, step.name));
    if (phase == nullptr) continue;
    if (*phase == Phase::kFailed || *phase == Phase::kTerminated) return "Failed";
    completed += *phase == Phase::kCompleted ? 1 : 0;
    begun = begun || *phase > Phase::kPending;
  }
  if (flow.problem.empty() && completed == flow.steps.size()) return "Succeed";
  return begun ? "Running" : "Pending";
}

// What is stored of a Job that has ended outlives that Job.
Tree FlowStatusOf(Tree stored, const std::string& phase, const StringMap<Phase>& phases, const OwnedJobs& jobs) {
  StringMap<Tree> histories;
  for (Tree& entry : stored["jobStatusList"]) {
    if (entry.contains("name") && entry["name"].is_string()) histories[entry["name"].get<std::string>()] = entry;
  }
  Tree status;
  status["state"]["phase"] = phase;
  for (const auto& [name, each] : phases) {
    status[ListFor(each)].push_back(name);
    const OwnedJob* job = Find(jobs, name);
    Tree condition = job != nullptr ? ConditionOf(*job) : stored["conditions"][name];
    Tree history = job != nullptr ? HistoryOf(*job) : histories[name];
    if (!condition.is_null()) status["conditions"][name] = std::move(condition);
    if (!history.is_null()) status["jobStatusList"].push_back(std::move(history));
  }
  return status;
}

}  // namespace

JobTemplate ReadJobTemplate(api::Json json) {
  return {.meta = api::DecodeMeta(json["metadata"], "default"),
          .scheduler_name = api::DecodeString(json["spec"]["schedulerName"], "volcano"),
          .spec = json["spec"] ? json["spec"].Dump() : "{}",
          .jobs = json["status"]["jobDependsOnList"].Strings()};
}

JobFlow ReadJobFlow(api::Json json) {
  const api::Json status = json["status"];
  JobFlow flow{.meta = api::DecodeMeta(json["metadata"], "default"),
               .deletes_jobs = json["spec"]["jobRetainPolicy"].View() == "delete",
               .status = status ? status.Dump() : "{}",
               .phase = status["state"]["phase"].String()};
  for (const api::Json& step : json["spec"]["flows"].Items()) {
    const api::Json patch = step["patch"]["jobSpec"];
    flow.steps.push_back({.name = step["name"].String(),
                          .after = step["dependsOn"]["targets"].Strings(),
                          .patch = patch.is_object() ? patch.Dump() : ""});
  }
  flow.problem = ProblemOfSteps(flow.steps);
  for (const auto& [phase, list] : kEndedLists) {
    for (const std::string& name : status[list].Strings()) flow.endings[name] = phase;
  }
  return flow;
}

std::string TemplateOf(const api::Meta& job) {
  const std::string* value = Find(job.annotations, kTemplateKey);
  return value != nullptr && value->starts_with(job.ns + ".") ? value->substr(job.ns.size() + 1) : "";
}

FlowChores ChoresOf(const JobFlow& flow, const OwnedJobs& jobs, const FindTemplate& find) {
  StringMap<Phase> phases = flow.endings;
  for (const auto& [name, job] : jobs) phases[name] = job.status.phase;
  const std::string phase = PhaseOfFlow(flow, phases);

  FlowChores chores;
  const auto completed = [&](const std::string& step) {
    const Phase* found = Find(phases, JobNameOf(flow, step));
    return found != nullptr && *found == Phase::kCompleted;
  };
  for (const JobFlow::Step& step : flow.steps) {
    if (IsOver(phase) || !flow.problem.empty() || phases.contains(JobNameOf(flow, step.name))) continue;
    const JobTemplate* source = find(step.name);
    if (source == nullptr) {
      chores.missing_templates.push_back(step.name);
    } else if (std::ranges::all_of(step.after, completed)) {
      chores.create.push_back(JobOfStep(flow, step, *source));
    }
  }
  const Tree stored = Tree::parse(flow.status);
  if (Tree wanted = FlowStatusOf(stored, phase, phases, jobs); wanted != stored) {
    chores.status_patch = TextOf(MergePatch(stored, std::move(wanted)));
  }
  for (const auto& [name, job] : jobs) {
    if (flow.deletes_jobs && flow.phase == "Succeed" && !job.deleted) chores.remove.push_back(job.ref);
  }
  return chores;
}

bool HasRecorded(const JobFlow& flow, const OwnedJob& job) { return flow.endings.contains(job.ref.name); }

}  // namespace berth::jobs
