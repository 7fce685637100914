#include "controllers/admission/applicant.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "k8s/api/decode.h"
#include "model/workload/adapters/jobset.h"
#include "model/workload/adapters/kueue.h"
#include "model/workload/annotations.h"
#include "model/workload/endings.h"
#include "model/workload/membership.h"

namespace berth::admission {
namespace {

api::Json FirstTemplate(Kind kind, api::Json spec) {
  if (kind == Kind::kJob) return spec["template"];
  if (kind == Kind::kJobSet) {
    const std::vector<api::Json> jobs = spec["replicatedJobs"].Items();
    return jobs.empty() ? api::Json() : jobs.front()["template"]["spec"]["template"];
  }
  return (kind == Kind::kRayJob ? spec["rayClusterSpec"] : spec)["headGroupSpec"]["template"];
}

// These only stamp objects out. Any other owner decides for itself when its objects run.
bool RunsOnASchedule(const api::Owner& owner) { return owner.kind == "CronJob" || owner.kind == "RayCronJob"; }

bool JoinsAPodGroup(const api::Meta& pod) {
  return workload::MembershipOf({.meta = pod}, nullptr).gang.source == workload::GangKey::Source::kPodGroup;
}

std::string ObstacleOf(const Applicant& applicant, api::Json spec, const api::Meta& pod) {
  const api::Meta& meta = applicant.meta;
  if (meta.controller && !RunsOnASchedule(*meta.controller)) {
    return fmt::format("{} {} owns it, and decides when it runs", meta.controller->kind, meta.controller->name);
  }

  const std::string_view manager = spec["managedBy"].View();
  if (!manager.empty() && manager != "kubernetes.io/job-controller" && manager != "ray.io/kuberay-operator" &&
      manager != "jobset.sigs.k8s.io/jobset-controller") {
    return fmt::format(R"(its spec.managedBy is "{}")", manager);
  }
  bool borrows_a_cluster = false;
  spec["clusterSelector"].ForEachField([&](std::string_view, api::Json) { borrows_a_cluster = true; });
  if (borrows_a_cluster) return "its spec.clusterSelector runs it on a cluster that exists already";
  if (!FirstTemplate(applicant.kind, spec)) return "it has no pod template";
  // The copy of an admitted object still names the original's group.
  if (!meta.annotations.contains(kAdmitted) && JoinsAPodGroup(pod)) return "its pods name a PodGroup of their own";
  return applicant.finished ? "it has ended" : "";
}

// An edit of the spec raises the generation, and managedFields tell who made it.
Applicant::History HistoryOf(const Applicant& applicant, api::Json object) {
  using enum Applicant::History;
  const int64_t generation = object["metadata"]["generation"].Int();
  if (generation == 1) return kUntouched;
  if (applicant.kind == Kind::kJob && object["status"]["startTime"]) return kMayHaveRun;
  bool suspended_by_creator = false;
  bool edited_by_another = false;
  for (const api::Json entry : object["metadata"]["managedFields"].Items()) {
    const api::Json fields = entry["fieldsV1"]["f:spec"];
    if (!fields) continue;
    // KubeRay writes the whole object back to add a finalizer, which spells out the spec's empty fields.
    bool by_kuberay = false;
    entry["fieldsV1"]["f:metadata"]["f:finalizers"].ForEachField(
        [&](std::string_view key, api::Json) { by_kuberay = by_kuberay || key.starts_with(R"(v:"ray.io/)"); });
    if (by_kuberay && generation == 2) return kEditedWhileSuspended;
    if (!fields["f:suspend"]) {
      edited_by_another = true;
    } else if (fields["f:template"] || fields["f:rayClusterSpec"] || fields["f:headGroupSpec"] ||
               fields["f:replicatedJobs"]) {
      const std::optional<Instant> written = entry["time"].Time();
      suspended_by_creator = written && *written <= applicant.meta.created;
    }
  }
  return suspended_by_creator && edited_by_another ? kEditedWhileSuspended : kMayHaveRun;
}

void ReadProgress(api::Json status, Applicant& applicant) {
  if (applicant.kind == Kind::kRayJob) {
    applicant.finished = workload::RayJobIsOver(status);
    const std::string_view state = status["jobDeploymentStatus"].View();
    applicant.stopping = applicant.requeued && !state.empty() && state != "Suspended";
  } else if (applicant.kind == Kind::kJob) {
    applicant.finished = workload::BatchJobIsOver(status);
    applicant.winding_down = status["succeeded"].Int() > 0 || !status["failedIndexes"].View().empty();
  } else if (applicant.kind == Kind::kJobSet) {
    applicant.finished = workload::JobSetIsOver(status);
    // Where some Jobs follow others, one that has succeeded is no sign of the end.
    applicant.winding_down = std::ranges::count(applicant.first_pods, 0) == 0 &&
                             std::ranges::any_of(status["replicatedJobsStatus"].Items(),
                                                 [](api::Json each) { return each["succeeded"].Int() > 0; });
  }
}

}  // namespace

api::Type TypeOf(Kind kind) {
  constexpr std::array kTypes = {api::Type{"batch/v1", "Job"}, api::Type{"ray.io/v1", "RayJob"},
                                 api::Type{"ray.io/v1", "RayCluster"}, api::Type{workload::kJobSetVersion, "JobSet"}};
  return kTypes.at(std::to_underlying(kind));
}

std::string GroupNameOf(Kind kind, const api::Ref& object) {
  return kind == Kind::kJob || kind == Kind::kJobSet ? "podgroup-" + object.uid : "ray-" + object.name + "-pg";
}

std::optional<Applicant> ReadApplicant(Kind kind, api::Json object) {
  const api::Json spec = object["spec"];
  const api::Json first_template = FirstTemplate(kind, spec);
  const api::Meta pod{.labels = api::DecodeLabels(first_template["metadata"]["labels"]),
                      .annotations = api::DecodeLabels(first_template["metadata"]["annotations"])};
  Applicant applicant{.kind = kind,
                      .meta = api::DecodeMeta(object["metadata"], "default"),
                      .scheduler_name = first_template["spec"]["schedulerName"].String(),
                      .suspended = spec["suspend"].Bool()};
  const api::Meta& meta = applicant.meta;
  applicant.admitted = first_template && workload::Setting(meta, kAdmitted) == meta.uid;
  applicant.requeued = applicant.admitted && workload::Setting(meta, kRequeued) == meta.uid;
  applicant.queue = workload::QueueNamedBy(meta);
  if (applicant.queue.empty()) applicant.queue = workload::QueueNamedBy(pod);
  applicant.local_queue = workload::Setting(meta, workload::kKueueQueue);
  if (kind == Kind::kJobSet) applicant.first_pods = workload::FirstPodsOfJobSet(spec);
  ReadProgress(object["status"], applicant);
  if (!applicant.admitted) {
    if (!applicant.suspended) {
      // What an operator makes inherits its owner's queue.
      const bool inherits = meta.controller && !RunsOnASchedule(*meta.controller);
      if (applicant.queue.empty() || applicant.finished || inherits) return std::nullopt;
      return applicant;
    }
    applicant.obstacle = ObstacleOf(applicant, spec, pod);
    applicant.history = HistoryOf(applicant, object);
  }
  if (applicant.obstacle.empty()) applicant.spec = spec.Dump();
  return applicant;
}

}  // namespace berth::admission
