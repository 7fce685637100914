#include "model/jobs/review.h"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>
#include <vector>

namespace berth::jobs {
namespace {

constexpr size_t kLongestLabel = 63;
constexpr const char* kLabelRule = "at most 63 lower-case letters, digits and inner dashes";

bool IsDnsLabel(std::string_view text) {
  return !text.empty() && text.size() <= kLongestLabel && !text.starts_with('-') && !text.ends_with('-') &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos;
}

void RequireObjects(api::Json list) {
  for (const api::Json& item : list.Items()) {
    if (!item.is_object()) item.Reject("expected a mapping");
  }
}

void ReviewTemplate(api::Json spec, Complaints& complaints) {
  if (spec["containers"].Items().empty()) complaints.Add(spec["containers"], "a pod needs at least one container");
  std::vector<std::string_view> names;
  for (const char* list : {"initContainers", "containers"}) {
    for (const api::Json& container : spec[list].Items()) {
      const std::string_view name = container["name"].View();
      if (!IsDnsLabel(name)) complaints.Add(container["name"], fmt::format("is required, and must be {}", kLabelRule));
      if (std::ranges::count(names, name) > 0) complaints.Add(container["name"], "an earlier container has this name");
      if (container["image"].View().empty()) complaints.Add(container["image"], "is required");
      names.push_back(name);
    }
  }
  const std::string_view restart = spec["restartPolicy"].View();
  if (!restart.empty() && restart != "Always" && restart != "OnFailure" && restart != "Never") {
    complaints.Add(spec["restartPolicy"], "must be Always, OnFailure or Never");
  }
}

// Plugins name every task or every host in each container. That product is bounded here, before any pod is made, far
// above what an API server stores.
void ReviewPodSize(api::Json json, const Job& job, const Task& task, Complaints& complaints) {
  constexpr int64_t kMostMentions = 200'000;
  const Plugins& plugins = job.plugins;
  int64_t names = plugins.svc && plugins.svc->inject_hosts_env ? std::ssize(job.tasks) : 0;
  if (plugins.tensorflow || (plugins.mpi && task.name == plugins.mpi->master)) names += job.replicas();
  if (names * std::ssize(task.pod.containers) <= kMostMentions) return;
  complaints.Add(json["template"], fmt::format("is too large once plugins name {} tasks and hosts in each of its {} "
                                               "containers",
                                               names, task.pod.containers.size()));
}

void ReviewTask(api::Json json, const Job& job, const Task& task, Complaints& complaints) {
  if (!IsDnsLabel(task.name)) complaints.Add(json["name"], fmt::format("must be {}", kLabelRule));
  const std::string last = job.PodName(task, std::max(task.replicas - 1, 0));
  if (last.size() > kLongestLabel) {
    complaints.Add(json["name"], fmt::format("makes the pod name {}, which is longer than 63 characters", last));
  }
  ReviewTemplate(json["template"]["spec"], complaints);
  ReviewPodSize(json, job, task, complaints);
}

void ReviewPlugins(api::Json json, const Job& job, Complaints& complaints) {
  const Plugins& plugins = job.plugins;
  const auto require = [&](const char* plugin, const std::string& task, const char* flag) {
    if (job.FindTask(task) != nullptr) return;
    complaints.Add(json[plugin], fmt::format("there is no task \"{}\"; name one with --{}", task, flag));
  };
  // Volcano runs a Job that has no master at all, as one for torchrun may be.
  if (plugins.pytorch && plugins.pytorch->master != PytorchOptions().master)
    require("pytorch", plugins.pytorch->master, "master");
  if (plugins.mpi) require("mpi", plugins.mpi->master, "master");
  if (plugins.mpi) require("mpi", plugins.mpi->worker, "worker");
  if (plugins.ray) require("ray", plugins.ray->head, "head");
}

}  // namespace

void RequireEditable(api::Json pod_spec) {
  RequireObjects(pod_spec["volumes"]);
  for (const char* list : {"initContainers", "containers"}) {
    RequireObjects(pod_spec[list]);
    for (const api::Json& container : pod_spec[list].Items()) {
      for (const char* field : {"env", "ports", "volumeMounts"}) RequireObjects(container[field]);
    }
  }
}

void Review(api::Json json, const Job& job, Complaints& complaints) {
  const api::Json spec = json["spec"];
  if (job.plugins.svc && !(IsDnsLabel(job.meta.name) && job.meta.name.front() >= 'a')) {
    complaints.Add(json["metadata"]["name"],
                   fmt::format("names a Service, so it must start with a letter and be {}", kLabelRule));
  }
  const std::vector<api::Json> tasks = spec["tasks"].Items();
  for (size_t i = 0; i < tasks.size(); ++i) ReviewTask(tasks[i], job, job.tasks[i], complaints);
  if (job.min_success > job.replicas()) {
    complaints.Add(spec["minSuccess"], fmt::format("is above the replicas of all tasks, {}", job.replicas()));
  }
  ReviewPlugins(spec["plugins"], job, complaints);
}

}  // namespace berth::jobs
