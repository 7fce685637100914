#include "controllers/admission/requeue.h"

#include <fmt/core.h>

#include <utility>

#include "controllers/admission/applicant.h"
#include "k8s/api/encode.h"
#include "model/workload/annotations.h"

namespace berth::admission {
namespace {

// The RayJob's metadata, if the loss of that head would fail it.
Result<std::optional<api::Meta>> JobAtStake(std::string_view text, const RayHead& head) {
  api::JsonParser parser;
  const Result<api::Json> json = parser.Parse(text);
  if (!json) return std::unexpected(json.error());
  try {
    std::optional<Applicant> job = ReadApplicant(Kind::kRayJob, *json);
    if (!job || !job->admitted || job->suspended || job->finished || job->meta.deleted) return std::nullopt;
    const api::Json status = (*json)["status"];
    const std::string_view outcome = status["jobStatus"].View();
    // KubeRay suspends no job that waits for its user to submit it.
    if (outcome == "SUCCEEDED" || outcome == "FAILED" || outcome == "STOPPED" ||
        status["jobDeploymentStatus"].View() == "Waiting") {
      return std::nullopt;
    }
    if (!head.cluster.empty() && head.cluster != status["rayClusterName"].View()) return std::nullopt;
    return std::move(job->meta);
  } catch (const api::FieldError& error) {
    return Fail(error.what());
  }
}

}  // namespace

std::optional<RayHead> AsRayHead(const api::Meta& pod) {
  constexpr std::string_view kPrefix = "ray-";
  constexpr std::string_view kSuffix = "-pg";
  const std::string_view group = workload::Setting(pod, "scheduling.k8s.io/group-name");
  if (group.size() <= kPrefix.size() + kSuffix.size() || !group.starts_with(kPrefix) || !group.ends_with(kSuffix) ||
      workload::Setting(pod, "ray.io/node-type") == "worker" ||
      (pod.controller && pod.controller->kind != "RayCluster")) {
    return std::nullopt;
  }
  return RayHead{.ns = pod.ns,
                 .job = std::string(group.substr(kPrefix.size(), group.size() - kPrefix.size() - kSuffix.size())),
                 .cluster = pod.controller ? pod.controller->name : ""};
}

live::Attempt Requeue(live::WriteQueue* writes, live::Events* events, RayHead head, std::string cause) {
  constexpr int kMostConflicts = 5;
  const kube::Resource ray_jobs{.api_version = "ray.io/v1", .plural = "rayjobs"};
  kube::Reply reply;
  for (int conflicts = 0; conflicts < kMostConflicts; ++conflicts) {
    kube::Request read{.path = ray_jobs.Path(head.ns, head.job)};
    reply = co_await writes->Deliver(live::Lane::kUrgent, std::move(read));
    if (!reply.ok()) break;
    const Result<std::optional<api::Meta>> job = JobAtStake(reply.body, head);
    if (!job) co_return std::unexpected(job.error());
    if (!*job) co_return Result<>();
    const api::Meta& meta = **job;
    const live::Write suspend{
        .body = fmt::format(R"({{"metadata":{{{},"annotations":{{"{}":{}}}}},"spec":{{"suspend":true}}}})",
                            live::Guard(meta), kRequeued, api::Quote(meta.uid))};
    reply = co_await writes->Deliver(live::Lane::kUrgent, suspend.To(ray_jobs, meta.ref()));
    if (reply.ok()) {
      events->Add({.type = TypeOf(Kind::kRayJob),
                   .about = meta.ref(),
                   .reason = "Requeued",
                   .message = "suspended until its queue admits it again, which costs no retry: " + cause});
    }
    if (reply.code != 409) break;
  }
  if (reply.ok() || reply.code == 404) co_return Result<>();
  co_return Fail(fmt::format("suspending RayJob {}: {}", api::KeyOf(head.ns, head.job), reply.Describe()));
}

}  // namespace berth::admission
