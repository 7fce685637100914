#include "model/jobs/group.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>
#include <utility>

#include "base/hash.h"
#include "k8s/api/decode.h"
#include "model/jobs/documents.h"
#include "model/jobs/names.h"
#include "model/jobs/pods.h"
#include "model/jobs/progress.h"
#include "model/workload/annotations.h"
#include "model/workload/pod_sets.h"
#include "model/workload/requests.h"
#include "model/workload/steering.h"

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

api::PodGroupSpec SpecOf(const Job& job, const Minimum& minimum, const Description& description) {
  api::PodGroupSpec spec{.queue = job.queue, .priority_class = job.priority_class};
  for (size_t i = 0; i < job.tasks.size(); ++i) {
    const Task& task = job.tasks[i];
    const Minimum::OfTask& part = minimum.tasks[i];
    spec.min_member += part.members;
    spec.min_task_member[task.name] = part.least;
    if (task.partitions)
      spec.sub_groups.push_back({.name = task.name, .size = task.partitions->size, .min_sub_groups = part.partitions});
    if (part.reserved == 0) continue;
    for (const auto& [name, amount] : description.shapes[i].requests) {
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

std::string StampOf(const Minimum& minimum, uint64_t source) {
  std::string text = std::to_string(source);
  for (const Minimum::OfTask& part : minimum.tasks) {
    text += fmt::format(" {} {} {} {}", part.least, part.partitions, part.members, part.reserved);
  }
  return fmt::format("{:016x}", Fingerprint(text));
}

// Null if they would not fit beside the Job's own annotations. The group is then admitted by its amounts.
Tree PodSetsOf(const Job& job, const Minimum& minimum, const Description& description) {
  // An API server allows 256 KiB, and the scheduler adds some annotations of its own.
  constexpr size_t kMostAnnotationBytes = size_t{250} << 10U;
  std::vector<workload::PodSetText> sets;
  for (size_t i = 0; i < job.tasks.size(); ++i) {
    const Task& task = job.tasks[i];
    if (minimum.tasks[i].members == 0) continue;
    sets.push_back({.count = minimum.tasks[i].members,
                    .pod = description.shapes[i].pod,
                    .partition_label = std::string(task.partitions ? kPartitionKey : ""),
                    .partition_size = task.partitions ? task.partitions->size : 1});
  }
  const Result<std::string> text = workload::EncodePodSets(sets);
  if (!text) return nullptr;
  size_t bytes = text->size();
  for (const auto& [key, value] : job.meta.annotations) bytes += key.size() + value.size();
  return bytes <= kMostAnnotationBytes ? Tree(*text) : Tree();
}

// What the scheduler needs to know before there is a pod, as a merge patch of the annotations.
Tree NotesFor(const Job& job, const Minimum& minimum, const Description& description) {
  Tree notes;
  notes[std::string(workload::kPodSets)] = PodSetsOf(job, minimum, description);
  notes[std::string(kSchedulerNameKey)] = job.scheduler_name;
  notes[std::string(kDescribedFromKey)] = StampOf(minimum, description.source);
  notes[std::string(kSetAsideKey)] = nullptr;
  notes[std::string(workload::kHold)] = workload::IsHeld(job.meta) ? Tree("true") : Tree();
  if (job.running_estimate && workload::Setting(job.meta, workload::kRunningEstimate).empty()) {
    notes[std::string(workload::kRunningEstimate)] = FormatDuration(*job.running_estimate);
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

Shape ShapeOf(const Task& task, const std::string& pod) {
  Tree tree = Tree::parse(pod);
  tree["spec"].erase("volumes");
  Shape shape{.pod = TextOf(tree)};
  api::JsonParser parser;
  const Result<api::Json> json = parser.Parse(shape.pod);
  try {
    shape.requests = workload::EffectiveRequests(json ? api::DecodePod(*json, {}).spec : task.pod);
  } catch (const api::FieldError&) {
    // The scheduler names the field, when it reads the pod sets.
    shape.requests = workload::EffectiveRequests(task.pod);
  }
  return shape;
}

Description DescriptionByTemplates(const Job& job) {
  Description description;
  for (const Task& task : job.tasks) description.shapes.push_back(ShapeOf(task, SampleOf(job, task)));
  return description;
}

std::string GroupOf(const Job& job, const Minimum& minimum, const Description& description) {
  Tree group = OwnedBy(job, {.api_version = "scheduling.volcano.sh/v1beta1", .kind = "PodGroup"}, job.GroupName());
  Tree& metadata = group["metadata"];
  for (const auto& [key, value] : job.meta.labels) metadata["labels"][key] = value;
  for (const auto& [key, value] : job.meta.annotations) metadata["annotations"][key] = value;
  metadata["annotations"].merge_patch(NotesFor(job, minimum, description));
  group["spec"] = TreeOf(job, SpecOf(job, minimum, description));
  return TextOf(group);
}

bool IsUpToDate(const api::PodGroup& stored, const Minimum& minimum, uint64_t source) {
  const std::string* stamp = Find(stored.meta.annotations, kDescribedFromKey);
  int32_t members = 0;
  for (const Minimum::OfTask& part : minimum.tasks) members += part.members;
  return stamp != nullptr && *stamp == StampOf(minimum, source) && stored.spec.min_member == members &&
         !IsSetAside(stored);
}

std::string GroupPatch(const Job& job, const Minimum& minimum, const Description& description,
                       const api::PodGroup& stored) {
  api::PodGroupSpec spec = SpecOf(job, minimum, description);
  // Volcano's webhook may have put in the namespace's queue.
  if (spec.queue == "default" && !stored.spec.queue.empty()) spec.queue = stored.spec.queue;
  Tree patch;
  patch["metadata"] = {{"uid", stored.meta.uid}, {"annotations", NotesFor(job, minimum, description)}};
  if (!AsksTheSame(spec, stored.spec)) {
    patch["spec"] = MergePatch(SizesOf(stored.spec), TreeOf(job, spec));
    if (spec.sub_groups.empty()) patch["spec"]["subGroupPolicy"] = nullptr;
  }
  return TextOf(patch);
}

std::string SetAsidePatch(const api::PodGroup& stored) {
  Tree patch;
  patch["metadata"]["uid"] = stored.meta.uid;
  patch["metadata"]["annotations"][std::string(kSetAsideKey)] = "true";
  patch["metadata"]["annotations"][std::string(workload::kPodSets)] = nullptr;
  patch["spec"]["minMember"] = 0;
  for (const char* field : {"minTaskMember", "minResources", "subGroupPolicy"}) patch["spec"][field] = nullptr;
  return TextOf(patch);
}

}  // namespace berth::jobs
