#include "tools/why/answer.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "model/workload/annotations.h"
#include "model/workload/pod_sets.h"
#include "model/workload/trait_settings.h"
#include "scheduler/inquiry/cordons.h"
#include "tools/why/remedies.h"

namespace berth::inspect {
namespace {

const api::PodGroupStatus* StatusOfGroup(const api::Object* object) {
  const auto* group = std::get_if<api::PodGroup>(object);
  return group != nullptr ? &group->status : nullptr;
}

void DescribeSettled(const Party& party, Answer& answer) {
  const auto finished = static_cast<size_t>(std::ranges::count_if(party.pods, &api::Pod::finished));
  const api::Pod& first = *party.pods.front();
  const bool leaving =
      std::ranges::all_of(party.pods, [](const api::Pod* pod) { return pod->meta.deleted.has_value(); });
  if (finished == party.pods.size()) {
    answer.state = "Finished";
    answer.summary = !party.is_pod                             ? "has no unfinished pod"
                     : first.phase == api::Pod::Phase::kFailed ? "has failed"
                                                               : "has succeeded";
  } else if (leaving) {
    answer.state = "Terminating";
    answer.summary = party.is_pod ? "is being deleted" : "has only pods that are being deleted";
  } else if (party.is_pod && first.phase == api::Pod::Phase::kPending) {
    answer.state = "Starting";
    answer.summary =
        fmt::format("is bound to {}, and waits for the kubelet there: see kubectl describe pod", first.spec.node_name);
  } else {
    answer.state = "Running";
    std::set<std::string_view> nodes;
    for (const api::Pod* pod : party.pods) {
      if (!pod->finished() && !pod->spec.node_name.empty()) nodes.insert(pod->spec.node_name);
    }
    answer.summary = party.is_pod ? "is running on " + first.spec.node_name
                                  : fmt::format("is running on {} node{}", nodes.size(), nodes.size() == 1 ? "" : "s");
    if (finished > 0)
      answer.summary += fmt::format(", and {} of its pods {} finished", finished, finished == 1 ? "has" : "have");
    const auto starting = std::ranges::count(party.pods, api::Pod::Phase::kPending, &api::Pod::phase);
    if (starting > 0)
      answer.caveat = fmt::format("the kubelets have yet to start {}: see kubectl describe pod", starting);
  }
}

// Of its pods, or of those that its PodGroup describes.
std::vector<std::string> UnreadableOf(const Party& party) {
  const api::Meta* group = party.group != nullptr ? &api::MetaOf(*party.group) : nullptr;
  std::set<std::string> problems;
  const auto note = [&](const api::Meta& pod) {
    for (std::string& problem : workload::UnreadableTraits(pod, group)) problems.insert(std::move(problem));
  };
  for (const api::Pod* pod : party.pods) note(pod->meta);
  if (party.pods.empty() && group != nullptr) {
    note({});
    const std::string_view described = workload::Setting(*group, workload::kPodSets);
    for (const workload::PodSet& set :
         workload::DecodePodSets(described, group->ns).value_or(std::vector<workload::PodSet>()))
      note(set.pod.meta);
  }
  return {problems.begin(), problems.end()};
}

Answer Describe(const Party& party, const Target& target, Instant now) {
  Answer answer{.subject = fmt::format("{} {}/{}", party.is_pod ? "pod" : "job", target.ns, target.name),
                .unreadable = UnreadableOf(party)};
  const auto waiting = std::ranges::count_if(party.pods, [](const api::Pod* pod) { return AwaitsNode(*pod); });
  const api::PodGroupStatus* group = StatusOfGroup(party.group);
  if (waiting == 0 && !party.pods.empty()) {
    DescribeSettled(party, answer);
    return answer;
  }
  if (waiting == 0 && (group->phase == "Completed" || group->phase == "Finished")) {
    answer.state = "Finished";
    answer.summary = "has finished";
    return answer;
  }
  answer.state = "Waiting";
  if (waiting == 0) {
    answer.summary = fmt::format("has waited for {}, with no pods yet", Age(now - api::MetaOf(*party.group).created));
    for (const api::Condition& condition : group->conditions) {
      if (condition.type != "Unschedulable" || condition.status != "True") continue;
      answer.reason = condition.reason;
      answer.message = condition.message;
    }
    return answer;
  }
  const api::Pod& pod = *party.focus;
  answer.summary = "has waited for " + Age(now - pod.meta.created);
  if (party.pods.size() > 1)
    answer.summary += fmt::format(", with {} of its {} pods pending", waiting, party.pods.size());
  if (pod.scheduled) {
    answer.reason = pod.scheduled->reason;
    answer.message = pod.scheduled->message;
  }
  return answer;
}

Prospects ProspectsAfter(const std::vector<core::Effects>& steps, core::Engine& engine) {
  Prospects prospects;
  for (const core::Effects& effects : steps) {
    for (const core::Start& start : effects.starts) {
      for (const core::Binding& binding : start.bindings) prospects.starting.insert(binding.pod);
    }
  }
  prospects.makes_room = [&engine](const workload::GangKey& gang) {
    const std::optional<core::Diagnosis> diagnosis = engine.Diagnose(gang);
    return diagnosis && diagnosis->wait.reason == "WaitingForEviction";
  };
  return prospects;
}

// Empty unless a part of the job starts without the focus.
std::string NoteOnParts(const Party& party) {
  if (party.is_pod || party.focus == nullptr || party.starting.empty()) return "";
  return fmt::format("{} of its pods {} now; this answer is about pod {}, which does not", party.starting.size(),
                     party.starting.size() == 1 ? "fits" : "fit", party.focus->meta.name);
}

// The pod's own cause, where that is not its gang's.
void HeedOwnCause(const core::Report& report, const api::Pod& pod, Answer& answer) {
  for (const core::PodWait& wait : report.waits) {
    if (wait.pod != pod.meta.ref() || wait.reason == answer.reason) continue;
    answer.reason = wait.reason;
    answer.message = wait.message;
  }
}

}  // namespace

std::string Age(Duration span) {
  const int64_t seconds = std::max<int64_t>(std::chrono::floor<std::chrono::seconds>(span).count(), 0);
  if (seconds < 120) return fmt::format("{}s", seconds);
  if (seconds < 3600) return fmt::format("{}m", seconds / 60);
  if (seconds < 2 * 86400) return fmt::format("{}h{}m", seconds / 3600, seconds / 60 % 60);
  return fmt::format("{}d{}h", seconds / 86400, seconds / 3600 % 24);
}

std::optional<Answer> AnswerFromStatus(const std::vector<api::Object>& objects, const Target& target, Instant now) {
  const Party party = FindParty(objects, target);
  return party.empty() ? std::nullopt : std::optional(Describe(party, target, now));
}

std::optional<Answer> AnswerFromEngine(const Snapshot& snapshot, const Target& target) {
  std::optional<Answer> known = AnswerFromStatus(snapshot.cluster.objects, target, snapshot.now);
  if (!known || known->state != "Waiting") return known;

  core::Engine engine(snapshot.policy);
  engine.Recall(snapshot.past);
  const std::vector<core::Effects> steps = Rehearse(engine, snapshot.cluster.objects, snapshot.now);
  const Party party = FindParty(snapshot.cluster.objects, target, ProspectsAfter(steps, engine));
  Answer answer = Describe(party, target, snapshot.now);
  const api::Pod* pod = party.focus;
  if (pod != nullptr && std::ranges::count(snapshot.policy.scheduler_names, pod->spec.scheduler_name) == 0) {
    answer.caveat = fmt::format("the pod's schedulerName is {}, and berth schedules only {}", pod->spec.scheduler_name,
                                fmt::join(snapshot.policy.scheduler_names, " and "));
    return answer;
  }

  answer.diagnosis = engine.Diagnose(*party.gang);
  if (pod != nullptr ? party.starting.contains(pod->meta.ref()) : !answer.diagnosis) {
    answer.diagnosis.reset();
    answer.caveat = pod == nullptr && answer.reason.empty()
                        ? "the queue admits the job, whose controller has yet to create the pods"
                        : "the job fits now. If it does not start, check that a scheduler runs: berth doctor";
    return answer;
  }
  answer.caveat = NoteOnParts(party);
  // The scheduler remembers what keeps it from evicting, such as its cap, and a new engine does not.
  if (answer.diagnosis && answer.diagnosis->wait.reason == "WaitingForEviction" &&
      answer.message.contains("evicting")) {
    answer.diagnosis.reset();
    return answer;
  }
  if (answer.diagnosis) {
    inquiry::Cordons cordons;
    for (const api::Object& object : snapshot.cluster.objects) cordons.Put(object);
    cordons.Explain(*answer.diagnosis);
    answer.reason = answer.diagnosis->wait.reason;
    answer.message = answer.diagnosis->wait.message;
  }
  if (pod != nullptr) HeedOwnCause(engine.TakeReport(), *pod, answer);
  if (!answer.diagnosis || answer.reason == "WaitingForEviction" || answer.reason == "Held") return answer;

  answer.only_borrows = std::ranges::any_of(engine.DescribeQueues(snapshot.now), [&](const core::QueueView& queue) {
    return queue.name == answer.diagnosis->wait.queue && queue.only_borrows;
  });
  WhatIf what_if(snapshot, party);
  if (answer.reason == "Unschedulable") answer.clause = NarrowestClause(what_if.objects(), what_if.ask().claims);
  answer.remedies = FindRemedies(what_if, *answer.diagnosis);
  if (what_if.exhausted()) answer.caveat = "the cluster is too large to try every change";
  return answer;
}

}  // namespace berth::inspect
