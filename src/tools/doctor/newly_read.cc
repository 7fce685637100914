// The work whose objects or labels the first release did not read.

#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>
#include <set>

#include "model/workload/annotations.h"
#include "tools/doctor/checks.h"
#include "tools/doctor/tenancy.h"

namespace berth::doctor {
namespace {

using workload::Setting;

void WarnOfNewlyRead(Examination& exam, std::string_view check, const std::set<std::string>& names,
                     std::string_view what, std::string advice) {
  if (names.empty()) return;
  exam.Add(check, Finding::Level::kWarning,
           fmt::format("{}: {}", what, Few({names.begin(), names.end()}, kMostAffected)), std::move(advice));
}

// This work is as it should be once a scheduler of this release has run, which leaves its mark on the root Queue.
bool IsUpgraded(Examination& exam) {
  bool upgraded = false;
  exam.ListIfServed("upgrade", {"scheduling.volcano.sh/v1beta1", "queues"}, [&](api::Json queue) {
    upgraded = upgraded || (KeyIn(queue) == "root" && queue["metadata"]["annotations"]["berth.dev/adopted-until"]);
  });
  return upgraded;
}

bool HasAnyOf(const api::Meta& meta, std::initializer_list<std::string_view> keys) {
  return std::ranges::any_of(keys, [&](std::string_view key) { return !Setting(meta, key).empty(); });
}

void CheckForeignLabels(Examination& exam, const Tenancy& tenancy) {
  constexpr std::string_view kKueue = "kueue.x-k8s.io/queue-name";
  constexpr std::string_view kKai = "kai.scheduler/queue";
  std::set<std::string> gangs;
  std::set<std::string> labelled;
  for (const Tenancy::Pod& pod : tenancy.pods) {
    if (!pod.ours) continue;
    for (const auto& [kind, key] : {std::pair("JobSet", "jobset.sigs.k8s.io/jobset-name"),
                                    std::pair("LeaderWorkerSet", "leaderworkerset.sigs.k8s.io/name"),
                                    std::pair("pod group", "kueue.x-k8s.io/pod-group-name")}) {
      const std::string_view name = Setting(pod.meta, key);
      if (!name.empty()) gangs.insert(fmt::format("{} {}", kind, api::KeyOf(pod.meta.ns, name)));
    }
    if (!HasAnyOf(pod.meta, {kKueue, kKai, "kueue.x-k8s.io/podset-required-topology",
                             "kai.scheduler/topology-required-placement"})) {
      continue;
    }
    const std::optional<api::Owner>& owner = pod.meta.controller;
    labelled.insert(owner ? fmt::format("{} {}", owner->kind, api::KeyOf(pod.meta.ns, owner->name))
                          : "pod " + pod.meta.key());
  }
  for (const Tenancy::Job& job : tenancy.jobs) {
    if (job.queue.empty() || !HasAnyOf(job.meta, {kKueue, kKai})) continue;
    const std::string title = fmt::format("{} {}", job.kind, job.meta.key());
    labelled.insert(title);
    if (job.kind == "Job" && HasAnyOf(job.meta, {kKueue, "kai.scheduler/batch-min-member"})) gangs.insert(title);
  }
  WarnOfNewlyRead(exam, "upgrade-gangs", gangs, "workloads whose pods started one by one become gangs",
                  "Their pods start, and are evicted, together. To keep them apart, give the pods the annotation "
                  "berth.dev/min-member: \"1\".");
  WarnOfNewlyRead(exam, "upgrade-foreign-labels", labelled, "workloads have labels of Kueue or KAI, which berth obeys",
                  "A queue label chooses the Queue of that name, and topology and run-time labels bind. Name another "
                  "queue with berth's annotation, or remove the labels.");
}

void CheckJobMakers(Examination& exam) {
  std::set<std::string> makers;
  exam.ListIfServed("upgrade", {"batch.volcano.sh/v1alpha1", "cronjobs"}, [&](api::Json cron) {
    if (!cron["spec"]["suspend"].Bool()) makers.insert("CronJob " + KeyIn(cron));
  });
  exam.ListIfServed("upgrade", {"flow.volcano.sh/v1alpha1", "jobflows"}, [&](api::Json flow) {
    const std::string_view phase = flow["status"]["state"]["phase"].View();
    if (phase != "Succeed" && phase != "Failed") makers.insert("JobFlow " + KeyIn(flow));
  });
  WarnOfNewlyRead(exam, "upgrade-cron-and-flows", makers, "berth runs these once Volcano's controller is gone",
                  "A CronJob makes up for its latest missed run at once. Suspend or delete those that must not run.");
}

}  // namespace

void CheckNewlyRead(Examination& exam, const Tenancy& tenancy) {
  if (IsUpgraded(exam)) return;
  CheckForeignLabels(exam, tenancy);
  CheckJobMakers(exam);
}

}  // namespace berth::doctor
