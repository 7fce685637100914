#include "inspect/live_answer.h"

#include <fmt/format.h>

#include <algorithm>

#include "inspect/capture.h"
#include "live/collections.h"

namespace berth::inspect {
namespace {

// Only the pods must be readable.
Result<std::vector<api::Object>> ReadNamespace(kube::Client& client, const std::string& ns) {
  std::vector<api::Object> objects;
  for (const live::Collection& each :
       {live::Pods(), live::PodGroups(), live::MetadataOf({"ReplicaSet", "replicasets", {"apps/v1"}}),
        live::Collection{"PodGroup", "podgroups", {"scheduling.x-k8s.io/v1alpha1"}}}) {
    const api::Type type{.api_version = each.versions.front(), .kind = each.kind};
    const Result<> listed = client.List({std::string(type.api_version), std::string(each.plural)},
                                        {.ns = ns, .metadata_only = each.metadata_only},
                                        [&](api::Json json) { objects.push_back(api::DecodeOrThrow(type, json)); });
    if (!listed && each.kind == "Pod") return std::unexpected(listed.error());
  }
  return objects;
}

// An evicted pod is gone, so a job's are known by their names.
std::vector<PastEviction> ReadEvictions(kube::Client& client, const Target& target, bool is_pod) {
  std::vector<PastEviction> evictions;
  // berth's own, kube-scheduler's, the kubelet's and the node controller's.
  for (const char* reason : {"Evict", "Preempted", "Evicted", "TaintManagerEviction"}) {
    const kube::Selection selection{.ns = target.ns, .field_selector = fmt::format("reason={}", reason)};
    (void)client.List({"v1", "events"}, selection, [&](api::Json event) {
      const std::string pod = event["involvedObject"]["name"].String();
      if (pod != target.name && (is_pod || !pod.starts_with(target.name + "-"))) return;
      const Instant created = event["metadata"]["creationTimestamp"].Time().value_or(Instant());
      evictions.push_back({pod, event["lastTimestamp"].Time().value_or(created), event["message"].String()});
    });
  }
  std::ranges::stable_sort(evictions, std::greater(), &PastEviction::at);
  return evictions;
}

// For a job with neither pods nor a group.
std::optional<Answer> AnswerFromJob(kube::Client& client, const Target& target) {
  api::JsonParser parser;
  for (const live::Collection& each : {live::VolcanoJobs(), live::BatchJobs(), live::RayJobs(), live::RayClusters()}) {
    const kube::Resource resource{std::string(each.versions.front()), std::string(each.plural)};
    const kube::Reply reply = client.Call({.path = resource.Path(target.ns, target.name)});
    const Result<api::Json> job = reply.ok() ? parser.Parse(reply.body) : Fail("");
    if (!job) continue;
    Answer answer{
        .subject = fmt::format("job {}/{}", target.ns, target.name), .state = "Waiting", .summary = "has no pods"};
    const api::Json status = (*job)["status"];
    if (const api::Json state = status["state"]; state.is_object()) {
      const std::string_view phase = state["phase"].View("Pending");
      if (phase == "Completed" || phase == "Failed" || phase == "Terminated" || phase == "Aborted")
        answer.state = "Finished";
      answer.summary = fmt::format("is {}, with no pods", phase);
      answer.reason = state["reason"].String();
      answer.message = state["message"].String();
    } else if (status["completionTime"] || status["endTime"]) {
      answer.state = "Finished";
      answer.summary = "has finished";
    } else if ((*job)["spec"]["suspend"].Bool()) {
      answer.summary = "is suspended";
      answer.caveat = "berth admits a suspended job only if it was created so and names a queue";
    } else {
      answer.caveat = "its controller has created none: see kubectl describe, and check that the controller runs";
    }
    return answer;
  }
  return std::nullopt;
}

}  // namespace

Result<Answer> AnswerFromCluster(kube::Client& client, const Target& target, const std::string& config_file,
                                 const std::function<void(const std::string&)>& warn) {
  const Result<std::vector<api::Object>> nearby = ReadNamespace(client, target.ns);
  if (!nearby) return std::unexpected(nearby.error());
  const Instant now = client.loop().Now();
  std::optional<Answer> answer = AnswerFromStatus(*nearby, target, now);
  if (answer && answer->state == "Waiting") {
    if (Result<api::Manifests> whole = Capture(client)) {
      const Result<Snapshot> snapshot = TakeSnapshot(*std::move(whole), config_file, now, warn);
      if (!snapshot) return std::unexpected(snapshot.error());
      answer = AnswerFromEngine(*snapshot, target);
    } else {
      answer->caveat =
          "who holds what, and what would help, need a view of the whole cluster: " + whole.error().message;
    }
  }
  if (!answer && target.kind != "pod") answer = AnswerFromJob(client, target);

  std::vector<PastEviction> evictions =
      ReadEvictions(client, target, answer ? answer->subject.starts_with("pod ") : target.kind == "pod");
  if (!answer && evictions.empty())
    return Fail(fmt::format("there is no {}, and no record of an eviction", target.Describe()));
  if (!answer) answer = {.subject = target.Describe(), .state = "Gone", .summary = "no longer exists"};
  answer->evictions = std::move(evictions);
  return *std::move(answer);
}

}  // namespace berth::inspect
