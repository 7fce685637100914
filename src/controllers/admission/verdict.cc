#include "controllers/admission/verdict.h"

#include <fmt/core.h>

#include <algorithm>

namespace berth::admission {
namespace {

// Why a suspended applicant is not put in line. Empty if it is.
std::string ReasonToStaySuspended(const Applicant& applicant, const Circumstances& around) {
  using enum Applicant::History;
  if (!applicant.obstacle.empty()) return applicant.obstacle;
  if (!applicant.local_queue.empty() && around.kueues_successor.empty()) {
    return "it has Kueue's queue label, and either Kueue's CRDs are installed or no Queue answers to that name";
  }
  if (around.in_line) return "";
  if (applicant.history == kMayHaveRun) {
    return "its spec has changed since it was created, so it may have been suspended on purpose. Set spec.suspend to "
           "false, or create it again";
  }
  const bool by_ray_cron_job = applicant.meta.controller && applicant.meta.controller->kind == "RayCronJob";
  const bool plainly_asks = (!applicant.queue.empty() || !applicant.local_queue.empty()) &&
                            applicant.history == kUntouched && !by_ray_cron_job;
  if (plainly_asks || !around.predates_adoption) return "";
  return "it was already suspended when berth was installed or upgraded. Set spec.suspend to false, or create it again";
}

}  // namespace

Verdict VerdictOn(const Applicant& applicant, const Circumstances& around, const std::vector<std::string>& schedulers) {
  Verdict verdict{.queue = applicant.queue};
  if (verdict.queue.empty())
    verdict.queue = around.kueues_successor.empty() ? around.namespace_queue : around.kueues_successor;
  if (applicant.meta.deleted) return verdict;
  std::string reason;
  if (applicant.admitted && applicant.finished) {
    // A RayJob's cluster may outlive it, and a pod of it that is replaced needs the group.
    verdict.needs_a_group = applicant.kind == Kind::kRayJob && around.has_group;
  } else if (applicant.paused()) {
    // The group is its place in line.
    verdict.needs_a_group = around.has_group;
    reason = "it was suspended after it was admitted. It keeps its place in line until spec.suspend is set to false";
  } else if (applicant.admitted) {
    verdict.needs_a_group = true;
  } else if (!applicant.suspended) {
    const std::string& name = applicant.scheduler_name;
    if (!name.empty() && name != "volcano" && std::ranges::count(schedulers, name) == 0) {
      reason = fmt::format(R"(it is not suspended, and its pods are for scheduler "{}". Create it with spec.suspend )"
                           "set to true",
                           name);
    }
  } else if (!verdict.queue.empty()) {
    reason = ReasonToStaySuspended(applicant, around);
    verdict.needs_a_group = reason.empty();
  }
  if (!reason.empty()) {
    verdict.notice = fmt::format("berth leaves this {} alone: {}", TypeOf(applicant.kind).kind, reason);
  }
  return verdict;
}

}  // namespace berth::admission
