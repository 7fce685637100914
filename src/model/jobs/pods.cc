#include "model/jobs/pods.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "model/jobs/documents.h"
#include "model/jobs/names.h"
#include "model/jobs/plugins.h"

namespace berth::jobs {
namespace {

void AddMetadata(const Job& job, const Task& task, int32_t index, const Status& status, Tree& metadata) {
  Tree& labels = metadata["labels"];
  Tree& annotations = metadata["annotations"];
  for (Tree* both : {&labels, &annotations}) {
    (*both)[std::string(kJobNameKey)] = job.meta.name;
    (*both)[std::string(kTaskKey)] = task.name;
    (*both)["volcano.sh/queue-name"] = job.queue;
    (*both)["volcano.sh/task-index"] = std::to_string(index);
  }
  labels[std::string(kJobNamespaceKey)] = job.meta.ns;
  if (task.partitions) labels[std::string(kPartitionKey)] = std::to_string(index / task.partitions->size);
  annotations["scheduling.k8s.io/group-name"] = job.GroupName();
  annotations[std::string(kJobVersionKey)] = std::to_string(status.version);
  annotations["volcano.sh/job-retry-count"] = std::to_string(status.retry_count);
  annotations["volcano.sh/template-uid"] = job.meta.name + "-" + task.name;
  if (!task.topology_policy.empty()) annotations["volcano.sh/numa-topology-policy"] = task.topology_policy;
  // The pods outlive the PodGroup, which names the user until then.
  if (const std::string* user = Find(job.meta.annotations, "berth.dev/user")) annotations["berth.dev/user"] = *user;
  for (const char* key : {"volcano.sh/preemptable", "volcano.sh/cooldown-time"}) {
    if (const std::string* value = Find(job.meta.labels, key)) labels[key] = *value;
    if (const std::string* value = Find(job.meta.annotations, key)) annotations[key] = *value;
  }
}

void AddVolumes(const Job& job, Tree& spec) {
  StringMap<std::string> volume_of;
  for (const Volume& volume : job.volumes) {
    const auto [entry, is_new] = volume_of.emplace(volume.claim_name, fmt::format("job-volume-{}", volume_of.size()));
    if (is_new) {
      spec["volumes"].push_back(
          {{"name", entry->second}, {"persistentVolumeClaim", {{"claimName", volume.claim_name}}}});
    }
    for (Tree& container : spec["containers"]) {
      container["volumeMounts"].push_back({{"name", entry->second}, {"mountPath", volume.mount_path}});
    }
  }
}

Tree PodTreeOf(const Job& job, const Task& task, int32_t index, const Status& status, HostLists lists) {
  Tree source = Tree::parse(task.template_json);
  Tree pod = OwnedBy(job, {.api_version = "v1", .kind = "Pod"}, job.PodName(task, index));
  for (const char* field : {"labels", "annotations"}) pod["metadata"][field] = std::move(source["metadata"][field]);
  AddMetadata(job, task, index, status, pod["metadata"]);

  Tree& spec = pod["spec"] = std::move(source["spec"]);
  FillIn(spec, "schedulerName", job.scheduler_name);
  if (!job.priority_class.empty()) FillIn(spec, "priorityClassName", job.priority_class);
  if (spec.contains("hostNetwork") && spec["hostNetwork"] == true) FillIn(spec, "dnsPolicy", "ClusterFirstWithHostNet");
  AddVolumes(job, spec);
  ApplyPlugins(job, task, index, lists, spec);
  return pod;
}

}  // namespace

std::string PodOf(const Job& job, const Task& task, int32_t index, const Status& status) {
  return TextOf(PodTreeOf(job, task, index, status, HostLists::kIncluded));
}

std::string SampleOf(const Job& job, const Task& task) {
  Tree pod = PodTreeOf(job, task, 0, {}, HostLists::kLeftOut);
  pod["metadata"]["generateName"] = fmt::format("{}-{}-", job.meta.name, task.name);
  return TextOf(pod);
}

std::string LikenessOf(const Job& job, const Task& task) {
  // These add ports and containers, by their options and the task's role.
  const bool has_roles = job.plugins.pytorch || job.plugins.mpi || job.plugins.ray;
  return fmt::format("{} {} {} {} {}", job.scheduler_name, job.queue, job.priority_class,
                     has_roles ? fmt::format("{}/{}/{}", job.meta.uid, job.generation, task.name) : "",
                     task.template_json);
}

}  // namespace berth::jobs
