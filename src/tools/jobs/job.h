#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "k8s/api/object.h"
#include "k8s/client/client.h"

// Jobs as their owners know them, whatever their kind.
namespace berth::workloads {

// An object that makes pods, a PodGroup or a pod.
struct Part {
  std::string api_version;
  std::string kind;
  // Empty for an owner that is known only from the references to it.
  std::string plural;
  api::Meta meta;
  // Of `meta.controller`.
  std::string owner_api_version;
  // The queue that its spec or its pod template names.
  std::string queue;
  // The scheduler of its pods. Empty if that is not known.
  std::string scheduler_name;
  // What its spec asks for in all.
  int64_t pods = 0;
  int64_t gpus = 0;
  // A Volcano Job's or a PodGroup's.
  std::string phase;
  // Why it waits, as the scheduler last wrote.
  std::optional<api::Condition> wait;
  bool suspended = false;
  bool finished = false;
  // The rest is for a pod.
  std::string node;
  bool started = false;
  // The PodGroup that it joins, or else the gang that its labels name.
  std::string group;

  [[nodiscard]] kube::Resource resource() const { return {api_version, plural}; }
  [[nodiscard]] std::string path() const { return resource().Path(meta.ns, meta.name); }
  [[nodiscard]] bool listed() const { return !plural.empty(); }
  [[nodiscard]] bool is_volcano_job() const { return kind == "Job" && api_version.starts_with("batch.volcano.sh/"); }
  [[nodiscard]] bool is_volcano_group() const { return api_version.starts_with("scheduling.volcano.sh/"); }
  [[nodiscard]] bool runs() const { return !node.empty() && !finished && !meta.deleted; }
  [[nodiscard]] bool waits() const { return node.empty() && !finished && !meta.deleted; }
};

struct Job {
  // What its owner created. For pods that are a gang only by their labels, a PodGroup that is not listed.
  Part top;
  // What stands between that and the pods, such as ReplicaSets.
  std::vector<Part> middle;
  std::vector<Part> groups;
  // PodGroups that its pods join, but that are not its own.
  std::vector<Part> joined;
  std::vector<Part> pods;
  // The scheduler's schedulerNames, if it has been asked.
  std::vector<std::string> scheduler_names;

  // As kubectl takes it: "vcjob/train".
  [[nodiscard]] std::string title() const;
  // Something of it has berth.dev/hold.
  [[nodiscard]] bool marked_as_held() const;
  // It is suspended or aborted, and is not just waiting to be admitted.
  [[nodiscard]] bool paused() const;
  [[nodiscard]] bool finished() const;
  // Whether its objects show that it is berth's.
  [[nodiscard]] bool ours() const;
};

// Sorts the parts into jobs. A job that a CronJob or the like has made is a job by itself.
std::vector<Job> Assemble(const std::vector<Part>& parts);

// Those of a namespace, or of all. Kinds that the caller may not list are left out, but for pods.
Result<std::vector<Job>> ListJobs(kube::Client& client, const std::string& ns);

// `target` is "job/NAME" or "NAME" for any kind, or "KIND/NAME". It is an error unless exactly one job matches.
Result<const Job*> FindJob(const std::vector<Job>& jobs, std::string_view target, std::string_view ns);

}  // namespace berth::workloads
