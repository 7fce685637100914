// A JobSet is one gang for each attempt.

#include "model/workload/adapters/jobset.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "base/hash.h"
#include "k8s/api/decode.h"
#include "model/workload/adapters/adapter.h"
#include "model/workload/adapters/templates.h"
#include "model/workload/annotations.h"
#include "model/workload/steps.h"

namespace berth::workload {
namespace jobset {
namespace {

constexpr const char* kName = "jobset.sigs.k8s.io/jobset-name";
constexpr const char* kPart = "jobset.sigs.k8s.io/replicatedjob-name";
constexpr const char* kIndex = "jobset.sigs.k8s.io/job-index";
constexpr const char* kAttempt = "jobset.sigs.k8s.io/restart-attempt";
constexpr const char* kExclusive = "alpha.jobset.sigs.k8s.io/exclusive-topology";
// Each Job with a domain of its own is a pod set of its own.
constexpr int32_t kMostExclusiveJobs = 1000;

struct ReplicatedJob {
  std::string name;
  int32_t replicas = 1;
  // Of one Job.
  int32_t parallelism = 1;
  int32_t completions = 1;
  // The earlier ones that must be ready, and complete, before its Jobs are made.
  std::vector<size_t> after_ready;
  std::vector<size_t> after_complete;
  // How many must complete in turn before it runs.
  size_t wave = 0;
  // The node label of the domain that each Job has to itself. A Job's other pods come once its first is bound.
  std::string exclusive;
  api::Pod pod;
  // How many of its Jobs have succeeded in the present attempt.
  int64_t succeeded_jobs = 0;

  [[nodiscard]] int64_t pods() const { return int64_t{replicas} * parallelism; }
};

struct JobSet {
  std::vector<ReplicatedJob> parts;
  int64_t attempt = 0;
  bool suspended = false;
  bool over = false;
};

// What a replicated Job's pods of this attempt show.
struct Progress {
  enum class Stage : uint8_t { kLater, kCurrent, kDone };

  Stage stage = Stage::kCurrent;
  int64_t present = 0;
  int64_t placed = 0;
  int64_t succeeded = 0;
  // For each Job with a domain of its own, by index: how many pods it has.
  StringMap<int32_t> jobs;
};

void DecodeDependencies(api::Json json, bool in_order, const std::vector<ReplicatedJob>& earlier,
                        const StringMap<size_t>& places, ReplicatedJob& part) {
  if (in_order && !earlier.empty()) part.after_ready.push_back(earlier.size() - 1);
  for (const api::Json& each : json["dependsOn"].Items()) {
    const bool complete = api::DecodeChoice(each["status"], "Ready", {"Ready", "Complete"}) == "Complete";
    if (const size_t* place = Find(places, each["name"].View())) {
      (complete ? part.after_complete : part.after_ready).push_back(*place);
    } else {
      each["name"].Doubt("must name an earlier replicated Job");
    }
  }
  for (const size_t i : part.after_ready) part.wave = std::max(part.wave, earlier[i].wave);
  for (const size_t i : part.after_complete) part.wave = std::max(part.wave, earlier[i].wave + 1);
}

std::vector<ReplicatedJob> DecodeParts(api::Json spec, const api::Meta& meta) {
  const bool in_order =
      api::DecodeChoice(spec["startupPolicy"]["startupPolicyOrder"], "AnyOrder", {"AnyOrder", "InOrder"}) == "InOrder";
  std::vector<ReplicatedJob> parts;
  StringMap<size_t> places;
  for (const api::Json& json : spec["replicatedJobs"].Items()) {
    const api::Json job = json["template"]["spec"];
    if (!job["template"]) job["template"].Doubt("is required");
    ReplicatedJob part{.name = json["name"].String(),
                       .replicas = api::DecodeCount(json["replicas"], 1),
                       .parallelism = api::DecodeCount(job["parallelism"], 1),
                       .pod = DecodeTemplate(job["template"], meta)};
    part.completions = api::DecodeCount(job["completions"], part.parallelism);
    part.parallelism = std::min(part.parallelism, part.completions);
    const api::Meta own{.annotations = api::DecodeLabels(json["template"]["metadata"]["annotations"])};
    const api::Meta& asker = own.annotations.contains(kExclusive) ? own : meta;
    // With that annotation, node selectors keep the Jobs apart, and no webhook holds pods back.
    if (!asker.annotations.contains("alpha.jobset.sigs.k8s.io/node-selector"))
      part.exclusive = Setting(asker, kExclusive);
    part.pod.meta.labels[kName] = meta.name;
    part.pod.meta.labels[kPart] = part.name;
    DecodeDependencies(json, in_order, parts, places, part);
    if (!places.emplace(part.name, parts.size()).second) json["name"].Doubt("is the name of an earlier one too");
    parts.push_back(std::move(part));
  }
  return parts;
}

api::Object Decode(api::Json json, api::Meta meta, api::Type type) {
  JobSet set{.parts = DecodeParts(json["spec"], meta),
             .attempt = json["status"]["restarts"].Int(),
             .suspended = json["spec"]["suspend"].Bool(),
             .over = JobSetIsOver(json["status"])};
  StringMap<int64_t> succeeded;
  for (const api::Json& each : json["status"]["replicatedJobsStatus"].Items())
    succeeded[each["name"].String()] = each["succeeded"].Int();
  uint64_t digest = Fingerprint(fmt::format("{} {} {} {}", json["spec"] ? json["spec"].Dump() : "", set.attempt,
                                            set.over, Setting(meta, kExclusive)));
  for (ReplicatedJob& part : set.parts) {
    part.succeeded_jobs = succeeded[part.name];
    digest = (digest * 31) + part.succeeded_jobs;
  }
  return api::Workload{.meta = std::move(meta),
                       .kind = std::string(type.kind),
                       .detail = std::make_shared<const std::any>(Detail{.digest = digest, .value = std::move(set)})};
}

// The pods of every step, as if each had had its turn to be made.
std::vector<std::string> Expand(api::Json json, const api::Meta& meta) {
  const std::vector<ReplicatedJob> parts = DecodeParts(json["spec"], meta);
  const bool queued = !QueueNamedBy(meta).empty() || (!parts.empty() && !QueueNamedBy(parts.front().pod.meta).empty());
  if (json["spec"]["suspend"].Bool() && !queued) return {};
  const std::vector<api::Json> items = json["spec"]["replicatedJobs"].Items();
  std::vector<std::string> pods;
  size_t largest = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    const ReplicatedJob& part = parts[i];
    if (part.pods() == 0) continue;
    const api::Json pod = items[i]["template"]["spec"]["template"];
    largest = std::max(largest, pod ? pod.Dump().size() : 0);
    RejectTooManyPods(items[i], std::ssize(pods) + part.pods(), largest);
    api::Labels annotations;
    if (!part.exclusive.empty()) annotations[kExclusive] = part.exclusive;
    if (part.wave > 0) annotations[std::string(kLaterStep)] = std::to_string(part.wave);
    for (int64_t n = 0; n < part.pods(); ++n) {
      const std::string index = std::to_string(n / part.parallelism);
      pods.push_back(PodFromTemplate(
          pod, "JobSet", meta, fmt::format("{}-{}-{}-{}", meta.name, part.name, index, n % part.parallelism),
          {{kName, meta.name}, {kPart, part.name}, {kIndex, index}, {kAttempt, "0"}}, annotations));
    }
  }
  return pods;
}

void Mutate(api::Pod& pod) {
  const std::string node_label(Setting(pod.meta, kExclusive));
  if (node_label.empty()) return;
  const size_t before = pod.spec.neighbour_rules.anti_affinity.size();
  RepelOtherGroups(pod, node_label, {kName, kPart, kIndex});
  // JobSet's webhook looks at every namespace.
  for (api::PodAffinityTerm& term : std::span(pod.spec.neighbour_rules.anti_affinity).subspan(before)) {
    term.namespaces.clear();
    term.namespace_selector.emplace();
  }
}

std::optional<Affiliation> Affiliate(const api::Meta& pod) {
  const std::string* name = Find(pod.labels, kName);
  if (name == nullptr || !pod.labels.contains(kPart)) return std::nullopt;
  return Affiliation{
      .workload = *name,
      .gang = *name,
      .revision = fmt::format("{}/{}", Setting(pod, "jobset.sigs.k8s.io/jobset-uid"), Setting(pod, kAttempt))};
}

std::string PartOf(const api::Meta& pod) { return fmt::format("{}/{}", Setting(pod, kPart), Setting(pod, kIndex)); }

int32_t AttemptOf(const api::Pod* pod) { return ReadInt(Setting(pod->meta, kAttempt)).value_or(0); }

std::vector<Progress> Survey(const JobSet& set, const std::vector<const api::Pod*>& members) {
  using enum Progress::Stage;
  std::vector<Progress> progress(set.parts.size());
  std::map<std::string_view, size_t> places;
  for (size_t i = 0; i < set.parts.size(); ++i) places.emplace(set.parts[i].name, i);
  for (const api::Pod* pod : members) {
    const size_t* place = Find(places, Setting(pod->meta, kPart));
    if (place == nullptr) continue;
    Progress& each = progress[*place];
    ++each.present;
    each.placed += pod->spec.node_name.empty() ? 0 : 1;
    each.succeeded += pod->phase == api::Pod::Phase::kSucceeded ? 1 : 0;
    if (!set.parts[*place].exclusive.empty()) ++each.jobs[std::string(Setting(pod->meta, kIndex))];
  }
  // The pods of a Job that has completed may have been deleted since.
  for (size_t i = set.parts.size(); i-- > 0;) {
    const ReplicatedJob& part = set.parts[i];
    const bool all_pods =
        progress[i].succeeded > 0 && progress[i].succeeded >= int64_t{part.replicas} * part.completions;
    if (all_pods || (part.succeeded_jobs > 0 && part.succeeded_jobs >= part.replicas)) progress[i].stage = kDone;
    if (progress[i].present == 0 && progress[i].stage != kDone) continue;
    for (const size_t earlier : part.after_complete) progress[earlier].stage = kDone;
  }
  for (size_t i = 0; i < set.parts.size(); ++i) {
    const ReplicatedJob& part = set.parts[i];
    if (progress[i].stage == kDone || progress[i].present > 0) continue;
    if (std::ranges::any_of(part.after_complete, [&](size_t n) { return progress[n].stage != kDone; }) ||
        std::ranges::any_of(part.after_ready, [&](size_t n) { return progress[n].stage == kLater; })) {
      progress[i].stage = kLater;
    }
  }
  return progress;
}

// How many of a current part's pods can exist before any more of the gang's are bound.
int64_t DuePods(const ReplicatedJob& part, const Progress& progress) {
  if (progress.present == 0 && !part.after_ready.empty()) return 0;
  if (part.exclusive.empty() || part.parallelism == 0) return part.pods();
  const auto followed = std::ranges::count_if(progress.jobs, [](const auto& job) { return job.second > 1; });
  return std::min(part.pods(), part.replicas + (followed * (part.parallelism - 1)));
}

void AddSets(const ReplicatedJob& part, std::vector<PodSet>& sets) {
  if (part.exclusive.empty() || part.replicas > kMostExclusiveJobs) {
    return sets.push_back({.count = static_cast<int32_t>(std::min<int64_t>(part.pods(), INT32_MAX)),
                           .pod = part.pod,
                           .partition_label = kIndex,
                           .partition_size = part.parallelism});
  }
  for (int32_t index = 0; index < part.replicas; ++index) {
    api::Pod& pod = sets.emplace_back(PodSet{.count = part.parallelism, .pod = part.pod}).pod;
    pod.meta.labels[kIndex] = std::to_string(index);
    pod.meta.annotations[kExclusive] = part.exclusive;
    Mutate(pod);
  }
}

// `stages` has a letter for each part: whether it is current, later, or of no more concern.
std::vector<std::vector<PodSet>> Waves(const JobSet& set, std::string_view stages) {
  std::vector<std::vector<PodSet>> waves(1);
  for (size_t i = 0; i < set.parts.size(); ++i) {
    if (stages[i] == '-') continue;
    const size_t wave = stages[i] == 'c' ? 0 : set.parts[i].wave;
    waves.resize(std::max(waves.size(), wave + 1));
    AddSets(set.parts[i], waves[wave]);
  }
  return waves;
}

// The topology of each Job, or of all the part's Jobs together, as a subgroup. Kueue calls the first a slice.
void AddSubgroup(const JobSet& set, const ReplicatedJob& part, bool staged, api::PodGroupSpec& spec) {
  api::Meta meta{.labels = part.pod.meta.labels, .annotations = part.pod.meta.annotations};
  std::string each_job = part.exclusive;
  constexpr const char* kSlice = "kueue.x-k8s.io/podset-slice-required-topology";
  const std::string_view size = Setting(meta, "kueue.x-k8s.io/podset-slice-size");
  if (meta.annotations.contains(kSlice) && (size.empty() || ReadInt(size) == part.parallelism)) {
    each_job = meta.annotations.extract(kSlice).mapped();
  }
  const NamedTopology named = TopologyNamedBy(meta);
  if (!named) spec.problem = fmt::format("replicated Job {}: {}", part.name, named.error().message);
  std::optional<api::NetworkTopology> topology = named.value_or(std::nullopt);
  // Volcano's annotations hold for the pods of one controller.
  const bool by_job = !each_job.empty() || (topology && topology->node_label.empty());
  if (!each_job.empty()) {
    if (topology && set.parts.size() == 1 && !spec.topology) {
      spec.topology = topology;
    } else if (topology && topology->hard && part.replicas > 1) {
      spec.problem = fmt::format(
          "replicated Job {} asks for a domain for each Job and one for them all, which berth gives only to a JobSet's "
          "sole replicated Job",
          part.name);
    }
    topology = api::NetworkTopology{.node_label = std::move(each_job)};
  }
  if (!topology) return;
  api::SubGroupPolicy policy{
      .name = part.name, .selector = {{{.key = kPart, .values = {part.name}}}}, .topology = std::move(topology)};
  if (by_job) policy.match_label_keys = {kIndex};
  // A pod that comes first must be able to start without the rest.
  if (!staged)
    policy.size = static_cast<int32_t>(std::clamp<int64_t>(by_job ? part.parallelism : part.pods(), 1, INT32_MAX));
  spec.sub_groups.push_back(std::move(policy));
}

// A PodGroup that was made for one of its Jobs, or for more than the JobSet, says nothing of its stages.
bool StandsForAllOf(const GangView& gang, const api::Workload& workload, const JobSet& set) {
  const api::Meta& group = gang.group->meta;
  return (group.controller ? group.controller->name : group.name) == workload.meta.name &&
         std::ranges::all_of(set.parts, [&](const ReplicatedJob& part) { return gang.ours(part.pod); });
}

bool IsStaged(const ReplicatedJob& part) {
  return !part.after_ready.empty() || !part.after_complete.empty() || (!part.exclusive.empty() && part.parallelism > 1);
}

int32_t Bounded(int64_t pods) { return static_cast<int32_t>(std::clamp<int64_t>(pods, 1, INT32_MAX)); }

void Describe(const GangView& gang, const api::Workload* workload, GangSpec& spec) {
  const auto* set = DetailOf<JobSet>(workload);
  if (set == nullptr && gang.group == nullptr) {
    spec.incomplete =
        fmt::format("JobSet \"{}\" does not exist, or berth may not list JobSets", gang.membership->workload);
  }
  if (set == nullptr || (gang.group != nullptr && !StandsForAllOf(gang, *workload, *set))) return;
  spec.submitted = workload->meta.created;
  const bool staged = std::ranges::any_of(set->parts, IsStaged);
  if (spec.group.sub_groups.empty()) {
    for (const ReplicatedJob& part : set->parts) AddSubgroup(*set, part, staged, spec.group);
  }

  // In a PodGroup, the pods of earlier attempts linger. They must not make up for any of this one's.
  std::vector<const api::Pod*> members = gang.members();
  std::erase_if(members, [](const api::Pod* pod) { return !CountsTowardsAMinimum(*pod); });
  const int64_t attempt = members.empty() ? set->attempt : AttemptOf(std::ranges::max(members, {}, AttemptOf));
  const auto superseded =
      static_cast<int64_t>(std::erase_if(members, [&](const api::Pod* pod) { return AttemptOf(pod) < attempt; }));
  if (gang.group != nullptr && !staged) {
    spec.group.min_member = Bounded(spec.group.min_member + superseded);
    return;
  }

  const std::vector<Progress> progress = Survey(*set, members);
  // The pod that has succeeded may be gone. In a PodGroup, it may have been of another attempt.
  const bool finishing = gang.finishing && gang.group == nullptr &&
                         std::ranges::all_of(set->parts, [](const ReplicatedJob& part) { return part.wave == 0; });
  int64_t whole = superseded;
  int64_t due = superseded;
  bool outstanding = false;
  std::string stages(set->parts.size(), '-');
  for (size_t i = 0; i < set->parts.size(); ++i) {
    const ReplicatedJob& part = set->parts[i];
    const Progress& each = progress[i];
    const bool current = each.stage == Progress::Stage::kCurrent;
    if (part.pods() == 0 || !gang.ours(part.pod)) continue;
    // Once its pods begin to succeed, it may never again have as many.
    if (each.stage == Progress::Stage::kDone || each.succeeded > 0 || part.succeeded_jobs > 0 || finishing) {
      whole += each.placed;
      due += each.placed;
      continue;
    }
    whole += current ? part.pods() : 0;
    due += current ? DuePods(part, each) : 0;
    stages[i] = current ? 'c' : 'l';
    outstanding = outstanding || each.placed < part.pods();
    // Neither sum can overflow.
    whole = std::min<int64_t>(whole, INT32_MAX);
    due = std::min(due, whole);
  }
  const std::optional<int32_t> stated = staged ? std::nullopt : ReadInt(Setting(workload->meta, kGroupMinMember));
  spec.group.min_member = Bounded(std::min<int64_t>(whole, stated.value_or(INT32_MAX)));
  if (!staged) return;
  // berth's own PodGroup asks for room before there are pods, and for none once its owner has suspended it again.
  const bool asks = gang.group != nullptr && gang.group->meta.annotations.contains(kPodSets);
  if (!outstanding || set->over || attempt < set->attempt || (!asks && (set->suspended || members.empty()))) return;
  spec.late = {.due = Bounded(due),
               .revision = fmt::format("{} {}", DigestOf(*workload), stages),
               .waves = [set, stages] { return Waves(*set, stages); },
               .part_of = PartOf};
}

}  // namespace
}  // namespace jobset

std::vector<int64_t> FirstPodsOfJobSet(api::Json spec) {
  std::vector<int64_t> counts;
  for (const jobset::ReplicatedJob& part : jobset::DecodeParts(spec, {}))
    counts.push_back(part.wave == 0 ? part.pods() : 0);
  return counts;
}

bool JobSetIsOver(api::Json status) {
  return !status["terminalState"].View().empty() ||
         std::ranges::any_of(status["conditions"].Items(), [](api::Json condition) {
           const std::string_view type = condition["type"].View();
           return (type == "Completed" || type == "Failed") && condition["status"].View() == "True";
         });
}

Adapter JobSetAdapter() {
  return {.kind = "JobSet",
          .plural = "jobsets",
          .versions = {kJobSetVersion},
          .decode = jobset::Decode,
          .expand = jobset::Expand,
          .mutate = jobset::Mutate,
          .affiliate = jobset::Affiliate,
          .describe = jobset::Describe};
}

}  // namespace berth::workload
