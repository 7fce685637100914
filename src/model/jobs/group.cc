#include "model/jobs/group.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>
#include <utility>

#include "model/jobs/documents.h"
#include "model/jobs/names.h"
#include "model/jobs/pods.h"
#include "model/workload/annotations.h"
#include "model/workload/pod_sets.h"
#include "model/workload/requests.h"

namespace berth::jobs {
namespace {

// What one task has to offer to the gang.
struct Offer {
  int32_t least = 0;
  int32_t most = 0;
  int32_t priority = 0;
};

// Each task's minimum first and then its other replicas, by falling priority.
std::vector<int32_t> Choose(const std::vector<Offer>& offers, int32_t count) {
  std::vector<size_t> order(offers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](size_t a, size_t b) { return offers[a].priority > offers[b].priority; });
  std::vector<int32_t> chosen(offers.size());
  for (const auto limit : {&Offer::least, &Offer::most}) {
    for (const size_t task : order) {
      const int32_t more = std::min(offers[task].*limit - chosen[task], count);
      chosen[task] += more;
      count -= more;
    }
  }
  return chosen;
}

bool SucceededAndLeft(const Replica& replica) { return replica.succeeded() && replica.present() == nullptr; }
bool IsSpent(const Replica& replica) { return replica.fate == Fate::kFailed || SucceededAndLeft(replica); }

int32_t WholePartitions(const TaskState& task) {
  const int32_t size = task.spec->partitions->size;
  int32_t whole = 0;
  for (auto first = task.replicas.begin(); first != task.replicas.end(); first += size) {
    whole += std::none_of(first, first + size, IsSpent) ? 1 : 0;
  }
  return whole;
}

api::PodGroupSpec SpecOf(const Job& job, const Minimum& minimum) {
  api::PodGroupSpec spec{.queue = job.queue, .priority_class = job.priority_class};
  for (size_t i = 0; i < job.tasks.size(); ++i) {
    const Task& task = job.tasks[i];
    const Minimum::OfTask& part = minimum.tasks[i];
    spec.min_member += part.members;
    spec.min_task_member[task.name] = part.least;
    if (task.partitions)
      spec.sub_groups.push_back({.name = task.name, .size = task.partitions->size, .min_sub_groups = part.partitions});
    if (part.reserved == 0) continue;
    for (const auto& [name, amount] : workload::EffectiveRequests(task.pod)) {
      spec.min_resources[name] += amount.Times(part.reserved);
    }
  }
  return spec;
}

// The fields that scaling can change.
Tree SizesOf(const api::PodGroupSpec& spec) {
  Tree tree = {{"minMember", spec.min_member}};
  for (const auto& [task, least] : spec.min_task_member) tree["minTaskMember"][task] = least;
  for (const auto& [name, amount] : spec.min_resources) tree["minResources"][name] = amount.ToString();
  if (!spec.priority_class.empty()) tree["priorityClassName"] = spec.priority_class;
  return tree;
}

Tree TreeOf(const Job& job, const api::PodGroupSpec& spec) {
  Tree tree = SizesOf(spec);
  tree["queue"] = spec.queue;
  if (!job.topology_json.empty()) tree["networkTopology"] = Tree::parse(job.topology_json);
  for (const api::SubGroupPolicy& each : spec.sub_groups) {
    Tree policy = {{"name", each.name},
                   {"matchLabelKeys", Tree::array({kPartitionKey})},
                   {"subGroupSize", each.size},
                   {"minSubGroups", each.min_sub_groups}};
    policy["labelSelector"]["matchLabels"][std::string(kTaskKey)] = each.name;
    const std::string& topology = job.FindTask(each.name)->partitions->topology_json;
    if (!topology.empty()) policy["networkTopology"] = Tree::parse(topology);
    tree["subGroupPolicy"].push_back(std::move(policy));
  }
  return tree;
}

// What the scheduler needs to know before there is a pod.
api::Labels NotesFor(const Job& job, const Minimum& minimum) {
  std::vector<workload::PodSetText> sets;
  for (size_t i = 0; i < job.tasks.size(); ++i) {
    const Task& task = job.tasks[i];
    if (minimum.tasks[i].members == 0) continue;
    sets.push_back({.count = minimum.tasks[i].members,
                    .pod = PodOf(job, task, 0, {}),
                    .partition_label = std::string(task.partitions ? kPartitionKey : ""),
                    .partition_size = task.partitions ? task.partitions->size : 1});
  }
  api::Labels notes;
  if (Result<std::string> text = workload::EncodePodSets(sets)) notes.emplace(workload::kPodSets, *std::move(text));
  notes.emplace(kSchedulerNameKey, job.scheduler_name);
  if (job.running_estimate && workload::Setting(job.meta, workload::kRunningEstimate).empty()) {
    notes.emplace(workload::kRunningEstimate, FormatDuration(*job.running_estimate));
  }
  return notes;
}

bool AsksTheSame(const api::PodGroupSpec& a, const api::PodGroupSpec& b) {
  const auto same_size = [](const api::SubGroupPolicy& x, const api::SubGroupPolicy& y) {
    return x.name == y.name && x.size == y.size && x.min_sub_groups == y.min_sub_groups;
  };
  return a.min_member == b.min_member && a.min_task_member == b.min_task_member && a.queue == b.queue &&
         a.priority_class == b.priority_class && std::ranges::equal(a.sub_groups, b.sub_groups, same_size) &&
         workload::MinimumResources(a) == workload::MinimumResources(b);
}

}  // namespace

Minimum MinimumOf(const Job& job, const std::vector<TaskState>& tasks, const Priorities& priorities) {
  std::vector<Offer> offers;
  int32_t needed = job.min_available;
  for (const TaskState& task : tasks) {
    const auto done = static_cast<int32_t>(std::ranges::count_if(task.replicas, SucceededAndLeft));
    const int32_t most = task.spec->replicas - static_cast<int32_t>(std::ranges::count_if(task.replicas, IsSpent));
    const int32_t* priority = Find(priorities, task.spec->pod.priority_class);
    offers.push_back({.least = std::clamp(task.spec->min_available - done, 0, most),
                      .most = most,
                      .priority = priority != nullptr ? *priority : 0});
    needed -= done;
  }
  needed = std::max(needed, 1);
  const std::vector<int32_t> reserved = Choose(offers, needed);

  int32_t now = 0;
  int32_t later = 0;
  for (size_t i = 0; i < tasks.size(); ++i) {
    (tasks[i].open ? now : later) += offers[i].least;
    if (!tasks[i].open) offers[i] = {};
  }
  const std::vector<int32_t> members = Choose(offers, std::max({std::min(needed, now), needed - later, 1}));

  Minimum minimum;
  for (size_t i = 0; i < tasks.size(); ++i) {
    const std::optional<Partitions>& partitions = tasks[i].spec->partitions;
    const int32_t whole = partitions && tasks[i].open ? std::min(partitions->minimum, WholePartitions(tasks[i])) : 0;
    minimum.tasks.push_back(
        {.least = offers[i].least, .partitions = whole, .members = members[i], .reserved = reserved[i]});
  }
  return minimum;
}

std::string GroupOf(const Job& job, const Minimum& minimum) {
  Tree group = OwnedBy(job, {.api_version = "scheduling.volcano.sh/v1beta1", .kind = "PodGroup"}, job.GroupName());
  Tree& metadata = group["metadata"];
  for (const auto& [key, value] : job.meta.labels) metadata["labels"][key] = value;
  for (const auto& [key, value] : job.meta.annotations) metadata["annotations"][key] = value;
  for (const auto& [key, value] : NotesFor(job, minimum)) metadata["annotations"][key] = value;
  group["spec"] = TreeOf(job, SpecOf(job, minimum));
  return TextOf(group);
}

std::optional<std::string> GroupPatch(const Job& job, const Minimum& minimum, const api::PodGroup& stored) {
  api::PodGroupSpec spec = SpecOf(job, minimum);
  // Volcano's webhook may have put in the namespace's queue.
  if (spec.queue == "default" && !stored.spec.queue.empty()) spec.queue = stored.spec.queue;
  Tree patch;
  for (const auto& [key, value] : NotesFor(job, minimum)) {
    const std::string* present = Find(stored.meta.annotations, key);
    if (present == nullptr || *present != value) patch["metadata"]["annotations"][key] = value;
  }
  if (!AsksTheSame(spec, stored.spec)) {
    patch["spec"] = MergePatch(SizesOf(stored.spec), TreeOf(job, spec));
    if (spec.sub_groups.empty()) patch["spec"]["subGroupPolicy"] = nullptr;
  }
  if (patch.is_null()) return std::nullopt;
  patch["metadata"]["uid"] = stored.meta.uid;
  return TextOf(patch);
}

}  // namespace berth::jobs
