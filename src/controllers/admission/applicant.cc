#include "controllers/admission/applicant.h"

#include <array>
#include <utility>

#include "k8s/api/decode.h"
#include "model/workload/annotations.h"
#include "model/workload/endings.h"
#include "model/workload/membership.h"

namespace berth::admission {
namespace {

api::Json FirstTemplate(Kind kind, api::Json spec) {
  if (kind == Kind::kJob) return spec["template"];
  return (kind == Kind::kRayJob ? spec["rayClusterSpec"] : spec)["headGroupSpec"]["template"];
}

// A CronJob only stamps Jobs out. Any other owner decides for itself when its objects run.
bool IsManagedElsewhere(const api::Meta& meta, api::Json spec) {
  const std::string_view manager = spec["managedBy"].View();
  return (meta.controller && meta.controller->kind != "CronJob") ||
         !workload::Setting(meta, "kueue.x-k8s.io/queue-name").empty() ||
         (!manager.empty() && manager != "kubernetes.io/job-controller" && manager != "ray.io/kuberay-operator");
}

bool JoinsAPodGroup(const api::Meta& pod) {
  using Source = workload::GangKey::Source;
  const Source source = workload::MembershipOf({.meta = pod}, nullptr).gang.source;
  return source == Source::kPodGroup || source == Source::kCoscheduling;
}

void ReadProgress(api::Json status, Applicant& applicant) {
  if (applicant.kind == Kind::kRayJob) {
    applicant.finished = workload::RayJobIsOver(status);
  } else if (applicant.kind == Kind::kJob) {
    applicant.finished = workload::BatchJobIsOver(status);
    applicant.winding_down = status["succeeded"].Int() > 0 || !status["failedIndexes"].View().empty();
  }
}

}  // namespace

api::Type TypeOf(Kind kind) {
  constexpr std::array kTypes = {api::Type{"batch/v1", "Job"}, api::Type{"ray.io/v1", "RayJob"},
                                 api::Type{"ray.io/v1", "RayCluster"}};
  return kTypes.at(std::to_underlying(kind));
}

std::string GroupNameOf(Kind kind, const api::Ref& object) {
  return kind == Kind::kJob ? "podgroup-" + object.uid : "ray-" + object.name + "-pg";
}

std::optional<Applicant> ReadApplicant(Kind kind, api::Json object) {
  const api::Json spec = object["spec"];
  const bool suspended = spec["suspend"].Bool();
  const std::string_view admitted_as = object["metadata"]["annotations"][kAdmitted].View();
  const api::Json first_template = FirstTemplate(kind, spec);
  if ((!suspended && admitted_as.empty()) || !first_template) return std::nullopt;

  Applicant applicant{.kind = kind, .meta = api::DecodeMeta(object["metadata"], "default"), .suspended = suspended};
  applicant.admitted = admitted_as == applicant.meta.uid;
  applicant.never_resumed = suspended && object["metadata"]["generation"].Int() == 1;
  const api::Meta pod{.labels = api::DecodeLabels(first_template["metadata"]["labels"]),
                      .annotations = api::DecodeLabels(first_template["metadata"]["annotations"])};
  applicant.queue = workload::QueueNamedBy(applicant.meta);
  if (applicant.queue.empty()) applicant.queue = workload::QueueNamedBy(pod);
  if (!applicant.admitted) {
    bool borrows_a_cluster = false;
    spec["clusterSelector"].ForEachField([&](std::string_view, api::Json) { borrows_a_cluster = true; });
    // The copy of an admitted object still names the original's group.
    const bool has_own_group = admitted_as.empty() && JoinsAPodGroup(pod);
    if (!suspended || applicant.queue.empty() || borrows_a_cluster || has_own_group ||
        IsManagedElsewhere(applicant.meta, spec)) {
      return std::nullopt;
    }
  }
  ReadProgress(object["status"], applicant);
  applicant.spec = spec.Dump();
  return applicant;
}

}  // namespace berth::admission
