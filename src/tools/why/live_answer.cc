#include "tools/why/live_answer.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <set>

#include "k8s/runtime/collections.h"
#include "model/workload/adapters/adapter.h"
#include "model/workload/adapters/jobset.h"
#include "model/workload/endings.h"
#include "scheduler/inputs/sources.h"
#include "tools/why/capture.h"
#include "tools/why/consult.h"
#include "tools/why/evictions.h"

namespace berth::inspect {
namespace {

// Only the pods must be readable.
Result<std::vector<api::Object>> ReadNamespace(kube::Client& client, const std::string& ns) {
  std::vector<api::Object> objects;
  std::vector<live::Collection> collections = {live::Pods(), live::PodGroups(), live::BatchJobs(),
                                               live::MetadataOf({"ReplicaSet", "replicasets", {"apps/v1"}}),
                                               live::MetadataOf({"StatefulSet", "statefulsets", {"apps/v1"}})};
  std::ranges::move(scheduler::AdaptedCollections(), std::back_inserter(collections));
  for (const live::Collection& each : collections) {
    for (const std::string_view version : each.versions) {
      const auto add = [&](api::Json json) {
        if (Result<api::Object> object = workload::Decode({version, each.kind}, json))
          objects.push_back(*std::move(object));
      };
      const Result<> listed = client.List({std::string(version), std::string(each.plural)},
                                          {.ns = ns, .metadata_only = each.metadata_only}, add);
      if (listed) break;
      if (each.kind == "Pod") return std::unexpected(listed.error());
    }
  }
  return objects;
}

// Only the scheduler remembers failures, so its events are all there is to go by.
std::vector<std::string> ReadAvoidedNodes(kube::Client& client, const Party& party) {
  std::set<std::string> used;
  for (const api::Pod* pod : party.pods) {
    if (!pod->spec.node_name.empty()) used.insert(pod->spec.node_name);
  }
  std::vector<std::string> avoided;
  if (used.empty()) return avoided;
  (void)client.List({"v1", "events"}, {.ns = "default", .field_selector = "reason=NodeAvoided"}, [&](api::Json event) {
    std::string node = event["involvedObject"]["name"].String();
    if (used.erase(node) > 0) avoided.push_back(std::move(node));
  });
  return avoided;
}

Result<api::Json> ReadJob(kube::Client& client, const live::Collection& kind, const Target& target,
                          api::JsonParser& parser) {
  const kube::Resource resource{std::string(kind.versions.front()), std::string(kind.plural)};
  const kube::Reply reply = client.Call({.path = resource.Path(target.ns, target.name)});
  if (!reply.ok()) return Fail(reply.Describe());
  return parser.Parse(reply.body);
}

std::string SubjectOf(const Target& job) { return fmt::format("job {}/{}", job.ns, job.name); }

std::string_view StateOfPhase(std::string_view phase) {
  if (phase == "Pending" || phase == "Restarting") return "Waiting";
  if (phase == "Running") return "Running";
  return phase.ends_with("ing") ? "Terminating" : "Finished";
}

Answer AnswerFromPhase(const Target& target, api::Json state) {
  const std::string_view phase = state["phase"].View("Pending");
  return {.subject = SubjectOf(target),
          .state = std::string(StateOfPhase(phase)),
          .summary = fmt::format("is {}", phase),
          .reason = state["reason"].String(),
          .message = state["message"].String()};
}

// A Volcano Job's pods do not show how it ended, or what its controller is doing or cannot do.
void HeedVolcanoJob(kube::Client& client, const Target& target, Answer& answer) {
  api::JsonParser parser;
  const Result<api::Json> job = ReadJob(client, live::VolcanoJobs(), target, parser);
  if (!job) return;
  const api::Json state = (*job)["status"]["state"];
  Answer own = AnswerFromPhase(target, state);
  const bool waits = answer.state == "Waiting";
  const bool ordinary = own.reason.empty() && (state["phase"].View("Pending") == "Pending" || own.state == "Running");
  // The engine knows more of a wait for room, and the status may lag behind a start.
  const bool known_better =
      own.reason == "NotAdmitted" ? waits || answer.state == "Running" : waits && own.reason == "DependencyNotReady";
  // What waits is then another kind of job with the same name. An aborted Job's own PodGroup waits for nothing.
  const bool paused = state["phase"].View() == "Aborted" && answer.reason.empty();
  const bool namesake = waits && own.state == "Finished" && !paused;
  if (!ordinary && !known_better && !namesake) answer = std::move(own);
}

Answer AnswerWithoutPods(const Target& target, api::Json job) {
  const api::Json status = job["status"];
  if (status["state"].is_object()) {
    Answer answer = AnswerFromPhase(target, status["state"]);
    answer.summary += ", with no pods";
    return answer;
  }
  Answer answer{.subject = SubjectOf(target), .state = "Waiting", .summary = "has no pods"};
  if (workload::BatchJobIsOver(status) || workload::RayJobIsOver(status) || workload::JobSetIsOver(status)) {
    answer.state = "Finished";
    answer.summary = "has finished";
  } else if (job["apiVersion"].View() == live::VolcanoJobs().versions.front()) {
    answer.caveat = fmt::format(
        "no controller has taken it up. berth does if it answers to the schedulerName {}, and Volcano is not running: "
        "see berth doctor",
        job["spec"]["schedulerName"].View("volcano"));
  } else if (job["spec"]["suspend"].Bool()) {
    answer.summary = "is suspended";
    answer.caveat = "berth admits a suspended job only if it was created so and names a queue";
  } else {
    answer.caveat = "its controller has created none: see kubectl describe, and check that the controller runs";
  }
  return answer;
}

// For a job with neither pods nor a group.
std::optional<Answer> AnswerFromJob(kube::Client& client, const Target& target) {
  api::JsonParser parser;
  for (const live::Collection& each : {live::VolcanoJobs(), live::BatchJobs(), live::RayJobs(), live::RayClusters(),
                                       live::Collection{"JobSet", "jobsets", {workload::kJobSetVersion}}}) {
    if (const Result<api::Json> job = ReadJob(client, each, target, parser)) return AnswerWithoutPods(target, *job);
  }
  return std::nullopt;
}

void TakeDiagnosis(inquiry::Reply reply, const Party& party, Answer& answer) {
  if (!reply.diagnosis) return;
  answer.diagnosis = std::move(reply.diagnosis);
  answer.only_borrows = std::ranges::any_of(reply.view.queues, &core::QueueView::only_borrows);
  answer.caveat.clear();
  // A pod may have a cause of its own, but a PodGroup's condition has only Volcano's two reasons.
  const core::WaitView& wait = answer.diagnosis->wait;
  if (!party.waiting.empty() && !answer.reason.empty() && answer.reason != wait.reason) return;
  answer.reason = wait.reason;
  answer.message = wait.message;
}

// For someone who may not read the whole cluster.
void HeedScheduler(kube::Client& client, const Party& party, Answer& answer) {
  if (!party.gang) return;
  Result<inquiry::Reply> reply = AskScheduler(client, {.ns = party.gang->ns, .gang = party.gang});
  if (reply) return TakeDiagnosis(*std::move(reply), party, answer);
  answer.caveat = "who holds what needs a view of the whole cluster, and " + reply.error().message;
}

// For a job that a new engine would start. The scheduler remembers more, such as who has a reservation.
void PreferScheduler(kube::Client& client, const Party& party, Answer& answer) {
  if (!party.gang) return;
  Result<inquiry::Reply> reply = AskSchedulerBriefly(client, {.ns = party.gang->ns, .gang = party.gang});
  if (reply) TakeDiagnosis(*std::move(reply), party, answer);
}

}  // namespace

Result<Answer> AnswerFromCluster(kube::Client& client, const Target& target, const std::string& config_file,
                                 const std::function<void(const std::string&)>& warn) {
  const Result<std::vector<api::Object>> nearby = ReadNamespace(client, target.ns);
  if (!nearby) return std::unexpected(nearby.error());
  const Instant now = client.loop().Now();
  std::optional<Answer> answer = AnswerFromStatus(*nearby, target, now);
  // A job that has no pods goes before a pod of its name.
  if (answer && target.kind == "job" && answer->subject.starts_with("pod ")) {
    if (std::optional<Answer> job = AnswerFromJob(client, target)) return *std::move(job);
  }
  if (answer && answer->state == "Waiting") {
    if (Result<api::Manifests> whole = Capture(client)) {
      Result<Snapshot> snapshot = TakeSnapshot(*std::move(whole), config_file, now, warn);
      if (!snapshot) return std::unexpected(snapshot.error());
      snapshot->past = CapturePast(client, warn);
      answer = AnswerFromEngine(*snapshot, target);
      if (answer && answer->state == "Waiting" && !answer->diagnosis && !answer->reason.empty())
        PreferScheduler(client, FindParty(*nearby, target), *answer);
    } else if (IsForbidden(whole.error())) {
      HeedScheduler(client, FindParty(*nearby, target), *answer);
    } else {
      answer->caveat =
          "who holds what, and what would help, need a view of the whole cluster: " + whole.error().message;
    }
  }
  if (answer && answer->subject.starts_with("job ")) HeedVolcanoJob(client, target, *answer);
  if (!answer && target.kind != "pod") answer = AnswerFromJob(client, target);

  const Party party = FindParty(*nearby, target);
  std::vector<PastEviction> evictions = ReadEvictions(client, *nearby, target, party);
  if (!answer && evictions.empty())
    return Fail(fmt::format("there is no {}, and no record of an eviction", target.Describe()));
  if (!answer) answer = {.subject = target.Describe(), .state = "Gone", .summary = "no longer exists"};
  answer->avoided_nodes = ReadAvoidedNodes(client, party);
  answer->evictions = std::move(evictions);
  return *std::move(answer);
}

}  // namespace berth::inspect
