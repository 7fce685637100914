#include "tools/jobs/job.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <set>
#include <utility>

#include "model/workload/membership.h"
#include "model/workload/steering.h"

namespace berth::workloads {
namespace {

std::string Lowered(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

// Whether an owner of that kind and what it owns are one job.
bool IsPartOf(const Part& part, const api::Owner& owner) {
  using Pair = std::pair<std::string_view, std::string_view>;
  constexpr auto kNested = std::to_array<Pair>({{"ReplicaSet", "Deployment"},
                                                {"Job", "JobSet"},
                                                {"Job", "RayJob"},
                                                {"Job", "MPIJob"},
                                                {"RayCluster", "RayJob"},
                                                {"JobSet", "TrainJob"},
                                                {"StatefulSet", "LeaderWorkerSet"},
                                                {"StatefulSet", "Pod"}});
  if (part.kind == "Pod" || part.kind == "PodGroup") return owner.kind != "Node";
  return std::ranges::count(kNested, Pair(part.kind, owner.kind)) > 0;
}

class Family {
 public:
  explicit Family(const std::vector<Part>& parts) {
    for (const Part& part : parts) {
      by_uid_[part.meta.uid] = &part;
      if (part.kind == "PodGroup") groups_[part.meta.key()] = &part;
    }
  }

  [[nodiscard]] const Part* GroupOf(const Part& pod) const {
    const Part* const* group = pod.group.empty() ? nullptr : Find(groups_, api::KeyOf(pod.meta.ns, pod.group));
    return group != nullptr ? *group : nullptr;
  }

  [[nodiscard]] Part TopOf(const Part& part) const {
    // Owners may form a cycle: a Spark driver owns the PodGroup that it joins.
    constexpr int kDeepest = 8;
    const Part* at = &part;
    for (int depth = 0; depth < kDeepest; ++depth) {
      const std::optional<api::Owner>& owner = at->meta.controller;
      if (owner && IsPartOf(*at, *owner)) {
        const Part* const* known = Find(by_uid_, owner->uid);
        if (known == nullptr) {
          return {.api_version = at->owner_api_version,
                  .kind = owner->kind,
                  .meta = {.ns = at->meta.ns, .name = owner->name, .uid = owner->uid}};
        }
        at = *known;
      } else if (const Part* group = GroupOf(*at)) {
        if (group->meta.controller && group->meta.controller->uid == at->meta.uid) break;
        at = group;
      } else if (!at->group.empty()) {
        return {.kind = "PodGroup", .meta = {.ns = at->meta.ns, .name = at->group}};
      } else {
        break;
      }
    }
    return *at;
  }

 private:
  StringMap<const Part*> by_uid_;
  StringMap<const Part*> groups_;
};

bool Answers(const Part& top, std::string_view kind) {
  static const std::map<std::string_view, std::string_view> short_names = {
      {"po", "pod"},          {"pg", "podgroup"},  {"deploy", "deployment"},  {"rs", "replicaset"},
      {"sts", "statefulset"}, {"ds", "daemonset"}, {"lws", "leaderworkerset"}};
  if (kind.empty() || kind == "job" || kind == "jobs") return true;
  if (kind == "vcjob" || kind == "vcjobs" || kind == "vj") return top.is_volcano_job();
  const size_t dot = kind.find('.');
  if (dot != std::string_view::npos && !top.api_version.starts_with(fmt::format("{}/", kind.substr(dot + 1))))
    return false;
  kind = kind.substr(0, dot);
  if (short_names.contains(kind)) kind = short_names.at(kind);
  return kind == Lowered(top.kind) || kind == Lowered(top.kind) + "s";
}

}  // namespace

std::string Job::title() const {
  const std::string kind = top.is_volcano_job() ? "vcjob" : top.kind == "Job" ? "job.batch" : Lowered(top.kind);
  return kind + "/" + top.meta.name;
}

bool Job::marked_as_held() const {
  const auto held = [](const Part& part) { return !part.finished && workload::IsHeld(part.meta); };
  return held(top) || std::ranges::any_of(groups, held) || std::ranges::any_of(pods, held);
}

bool Job::paused() const {
  if (top.is_volcano_job()) return top.phase == "Aborting" || top.phase == "Aborted";
  if (!top.suspended || top.finished) return false;
  if (workload::Setting(top.meta, "berth.dev/admitted") == top.meta.uid)
    return workload::Setting(top.meta, "berth.dev/requeued") != top.meta.uid;
  return std::ranges::none_of(groups,
                              [](const Part& group) { return group.meta.annotations.contains("berth.dev/kept-by"); });
}

bool Job::finished() const {
  if (top.listed() && top.kind != "PodGroup") return top.finished;
  return pods.empty() ? top.finished : std::ranges::all_of(pods, &Part::finished);
}

bool Job::ours() const {
  const auto names_berth = [&](const Part& part) {
    return part.scheduler_name == "berth" || part.scheduler_name == "volcano" ||
           std::ranges::count(scheduler_names, part.scheduler_name) > 0;
  };
  return top.is_volcano_job() || names_berth(top) || std::ranges::any_of(pods, names_berth) ||
         std::ranges::any_of(groups, &Part::is_volcano_group) ||
         (top.suspended && (!top.queue.empty() || !workload::QueueNamedBy(top.meta).empty()));
}

std::vector<Job> Assemble(const std::vector<Part>& parts) {
  const Family family(parts);
  StringMap<Job> jobs;
  std::set<std::string> shared_groups;
  for (const Part& part : parts) {
    const Part top = family.TopOf(part);
    const auto [entry, added] = jobs.try_emplace(top.meta.key() + "/" + top.meta.uid, Job{.top = top});
    Job& job = entry->second;
    if (!top.listed() && (added || part.meta.created < job.top.meta.created)) job.top.meta.created = part.meta.created;
    if (part.kind == "Pod") {
      job.pods.push_back(part);
    } else if (part.kind == "PodGroup") {
      job.groups.push_back(part);
    } else if (part.meta.uid != top.meta.uid) {
      job.middle.push_back(part);
    }
    const Part* group = family.GroupOf(part);
    const auto is_it = [&](const Part& each) { return each.meta.uid == group->meta.uid; };
    if (group != nullptr && family.TopOf(*group).meta.uid != top.meta.uid && std::ranges::none_of(job.joined, is_it)) {
      job.joined.push_back(*group);
      shared_groups.insert(group->meta.uid);
    }
  }
  std::vector<Job> all;
  for (auto& [key, job] : jobs) {
    if (!job.pods.empty() || !shared_groups.contains(job.top.meta.uid)) all.push_back(std::move(job));
  }
  return all;
}

Result<const Job*> FindJob(const std::vector<Job>& jobs, std::string_view target, std::string_view ns) {
  const size_t slash = target.find('/');
  const std::string kind = slash == std::string_view::npos ? "" : Lowered(target.substr(0, slash));
  const std::string_view name = target.substr(slash + 1);
  if (name.empty() || name.contains('/'))
    return Fail(fmt::format("{}: not job/NAME or KIND/NAME; give a namespace with -n", target));
  std::vector<const Job*> found;
  for (const Job& job : jobs) {
    if (job.top.meta.name == name && Answers(job.top, kind)) found.push_back(&job);
  }
  // Such as a Deployment for the default scheduler, or a pod, that happens to have the job's name.
  const auto prefer = [&](bool (*better)(const Job*)) {
    if (std::ranges::any_of(found, better)) std::erase_if(found, [&](const Job* job) { return !better(job); });
  };
  prefer([](const Job* job) { return job->ours(); });
  prefer([](const Job* job) { return job->top.kind != "Pod"; });
  if (found.size() == 1) return found.front();
  std::vector<std::string> titles;
  titles.reserve(found.size());
  for (const Job* job : found) titles.push_back(job->title());
  if (!found.empty()) return Fail(fmt::format("{} could be {}; name one of those", target, fmt::join(titles, " or ")));
  for (const Job& job : jobs) {
    const auto is_named = [&](const Part& part) { return part.meta.name == name && Answers(part, kind); };
    if (std::ranges::any_of(job.pods, is_named) || std::ranges::any_of(job.middle, is_named) ||
        std::ranges::any_of(job.groups, is_named))
      return Fail(fmt::format("{} is part of {}; name that", target, job.title()));
  }
  return Fail(fmt::format("there is no {} in namespace {}",
                          slash == std::string_view::npos ? fmt::format("job/{}", name) : std::string(target), ns));
}

}  // namespace berth::workloads
