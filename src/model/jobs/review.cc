#include "model/jobs/review.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>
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

// Of a template, a pod gets the spec, the labels and the annotations, so an API server never sees a slip elsewhere.
void ReviewTemplateFields(api::Json json, Complaints& complaints) {
  static constexpr auto kMetadataFields =
      std::to_array<std::string_view>({"labels", "annotations", "name", "generateName", "namespace", "finalizers",
                                       "ownerReferences", "creationTimestamp", "uid", "resourceVersion", "generation",
                                       "selfLink", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields"});
  json.ForEachField([&](std::string_view key, api::Json value) {
    if (key != "metadata" && key != "spec") complaints.Add(value, "unknown field");
  });
  json["metadata"].ForEachField([&](std::string_view key, api::Json value) {
    if (std::ranges::count(kMetadataFields, key) == 0) complaints.Add(value, "unknown field");
  });
}

void ReviewTemplate(api::Json spec, Complaints& complaints) {
  if (spec["containers"].Items().empty()) complaints.Add(spec["containers"], "a pod needs at least one container");
  std::set<std::string_view> names;
  for (const char* list : {"initContainers", "containers"}) {
    for (const api::Json& container : spec[list].Items()) {
      const std::string_view name = container["name"].View();
      if (!IsDnsLabel(name)) complaints.Add(container["name"], fmt::format("is required, and must be {}", kLabelRule));
      if (!names.insert(name).second) complaints.Add(container["name"], "an earlier container has this name");
      if (container["image"].View().empty()) complaints.Add(container["image"], "is required");
    }
  }
  const std::string_view restart = spec["restartPolicy"].View();
  if (!restart.empty() && restart != "Always" && restart != "OnFailure" && restart != "Never") {
    complaints.Add(spec["restartPolicy"], "must be Always, OnFailure or Never");
  }
}

// Each container gets every volume of the Job, and from plugins every task or host. That product is bounded before any
// pod is made, by the fewest bytes that each mention takes and the largest request that an API server reads.
void RejectHugePods(api::Json json, const Job& job, const Task& task) {
  constexpr int64_t kMostBytes = int64_t{3} << 20U;
  const Plugins& plugins = job.plugins;
  const int64_t tasks = plugins.svc && plugins.svc->inject_hosts_env ? std::ssize(job.tasks) : 0;
  const Task* workers = plugins.mpi && task.name == plugins.mpi->master ? job.FindTask(plugins.mpi->worker) : nullptr;
  const int64_t hosts = (plugins.tensorflow ? job.replicas() : 0) + (workers != nullptr ? workers->replicas : 0);
  const int64_t bytes = (tasks * 160) + (hosts * (2 * std::ssize(job.meta.name) + 10)) + (std::ssize(job.volumes) * 40);
  if (bytes * std::ssize(task.pod.containers) <= kMostBytes) return;
  json["template"].Reject(
      fmt::format("is too large once {} tasks, hosts and volumes are named in each of its {} containers",
                  tasks + hosts + std::ssize(job.volumes), task.pod.containers.size()));
}

void ReviewTask(api::Json json, const Job& job, const Task& task, Complaints& complaints) {
  if (!IsDnsLabel(task.name)) complaints.Add(json["name"], fmt::format("must be {}", kLabelRule));
  const std::string last = job.PodName(task, std::max(task.replicas - 1, 0));
  if (last.size() > kLongestLabel) {
    complaints.Add(json["name"], fmt::format("makes the pod name {}, which is longer than 63 characters", last));
  }
  ReviewTemplateFields(json["template"], complaints);
  ReviewTemplate(json["template"]["spec"], complaints);
  RejectHugePods(json, job, task);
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
  // A master alone runs all the ranks itself.
  if (plugins.mpi && plugins.mpi->worker != MpiOptions().worker) require("mpi", plugins.mpi->worker, "worker");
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
