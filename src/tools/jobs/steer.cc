#include "tools/jobs/steer.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "base/log.h"
#include "k8s/runtime/deletion.h"
#include "model/workload/adapters/kueue.h"
#include "model/workload/membership.h"
#include "model/workload/steering.h"
#include "tools/why/consult.h"

namespace berth::workloads {
namespace {

using nlohmann::json;
using Parts = std::vector<const Part*>;

std::string TextOf(const json& document) { return document.dump(-1, ' ', false, json::error_handler_t::replace); }

json Annotation(std::string_view key, json value) {
  json patch;
  patch["metadata"]["annotations"][std::string(key)] = std::move(value);
  return patch;
}

json InSpec(const char* field, json value) {
  json patch;
  patch["spec"][field] = std::move(value);
  return patch;
}

// The first goes alone, since its controller would undo what is done to the others without it. One of those that has
// gone meanwhile is no failure.
Result<> Send(kube::Client& client, const Parts& parts, const std::function<kube::Request(const Part&)>& request_for) {
  if (parts.empty()) return {};
  const auto failure = [](const Part& part, const kube::Reply& reply) {
    return Fail(fmt::format("cannot change {} {}: {}", part.kind, part.meta.key(), reply.Describe()));
  };
  const kube::Request request = request_for(*parts.front());
  const kube::Reply first = client.Call(request);
  if (!first.ok() && (first.code != 404 || request.method != kube::Method::kDelete))
    return failure(*parts.front(), first);
  std::vector<kube::Request> requests;
  requests.reserve(parts.size());
  for (size_t i = 1; i < parts.size(); ++i) requests.push_back(request_for(*parts[i]));
  const std::vector<kube::Reply> replies = client.CallAll(std::move(requests));
  for (size_t i = 0; i < replies.size(); ++i) {
    if (!replies[i].ok() && replies[i].code != 404 && replies[i].code != 409) return failure(*parts[i + 1], replies[i]);
  }
  return {};
}

Result<> Patch(kube::Client& client, const Parts& parts, const std::function<json(const Part&)>& patch_for) {
  return Send(client, parts, [&](const Part& part) {
    json patch = patch_for(part);
    patch["metadata"]["uid"] = part.meta.uid;
    return kube::Request{
        .method = kube::Method::kPatch, .path = part.path(), .body = TextOf(patch), .content_type = kube::kMergePatch};
  });
}

Result<> Delete(kube::Client& client, const Parts& parts) {
  return Send(client, parts,
              [](const Part& part) { return live::Delete(part.meta.ref()).To(part.resource(), part.meta.ref()); });
}

// Each of the job's objects once, the top first.
Parts AllParts(const Job& job) {
  Parts parts;
  if (job.top.listed()) parts.push_back(&job.top);
  for (const std::vector<Part>* list : {&job.middle, &job.groups, &job.pods}) {
    for (const Part& part : *list) {
      if (part.meta.uid != job.top.meta.uid) parts.push_back(&part);
    }
  }
  return parts;
}

bool MakesPods(const Part& top) { return top.listed() && top.kind != "Pod" && top.kind != "PodGroup"; }

// Those from which the scheduler reads what holds for the whole job. Pods are among them only if nothing else would do.
Parts Carriers(const Job& job) {
  const bool inherited = !job.groups.empty() || (MakesPods(job.top) && !job.top.kind.starts_with("Ray"));
  Parts parts = AllParts(job);
  std::erase_if(parts, [&](const Part* part) {
    return part->kind == "Pod" && (inherited || part->finished || part->meta.deleted);
  });
  return parts;
}

Result<> CheckSteerable(const Job& job) {
  if (job.finished()) return Fail(job.title() + " has finished");
  const auto of_default = [](const Part& part) { return part.scheduler_name == "default-scheduler"; };
  if (!job.ours() && (of_default(job.top) || std::ranges::any_of(job.pods, of_default)))
    return Fail(job.title() + " is not berth's: its pods are for default-scheduler");
  return {};
}

// Waits a little for it to be obeyed, so that the next command sees the result.
Result<> Command(kube::Client& client, const Part& job, const char* action) {
  constexpr Duration kPause = std::chrono::milliseconds(50);
  constexpr int kMostPauses = 100;
  const kube::Resource commands{"bus.volcano.sh/v1alpha1", "commands"};
  const json command = {
      {"apiVersion", commands.api_version},
      {"kind", "Command"},
      {"metadata", {{"generateName", "berth-"}}},
      {"action", action},
      {"target",
       {{"apiVersion", job.api_version}, {"kind", job.kind}, {"name", job.meta.name}, {"uid", job.meta.uid}}}};
  const kube::Reply made =
      client.Call({.method = kube::Method::kPost, .path = commands.Path(job.meta.ns), .body = TextOf(command)});
  api::JsonParser parser;
  const Result<api::Json> stored = made.ok() ? parser.Parse(made.body) : Fail(made.Describe());
  if (!stored) return Fail(fmt::format("cannot create the Command {}: {}", action, stored.error().message));
  const std::string path = commands.Path(job.meta.ns, (*stored)["metadata"]["name"].View());
  for (int i = 0; i < kMostPauses; ++i) {
    if (!client.Call({.path = path}).ok()) return {};
    bool rested = false;
    const kube::Handle timer = client.loop().After(kPause, [&] { rested = true; });
    client.loop().RunUntil([&] { return rested; });
  }
  LogWarning(fmt::format("the Command {} is stored, but no controller has obeyed it yet", action));
  return {};
}

bool IsSuspendable(const Part& top) { return top.listed() && (top.kind.contains("Job") || top.kind == "RayCluster"); }

Result<> Stop(kube::Client& client, const Job& job) {
  if (job.top.is_volcano_job()) return Command(client, job.top, "AbortJob");
  if (IsSuspendable(job.top)) return Patch(client, {&job.top}, [](const Part&) { return InSpec("suspend", true); });
  // Their replacements are held.
  Parts running;
  for (const Part& pod : job.pods) {
    if (pod.runs()) running.push_back(&pod);
  }
  return Delete(client, running);
}

// For an owner of a kind that berth does not list.
Result<std::string> PluralOf(kube::Client& client, const Part& owner) {
  const kube::Reply reply = client.Call({.path = kube::RootOf(owner.api_version)});
  api::JsonParser parser;
  const Result<api::Json> served = reply.ok() ? parser.Parse(reply.body) : Fail(reply.Describe());
  if (!served) return Fail(fmt::format("asking what {} serves: {}", owner.api_version, served.error().message));
  for (const api::Json each : (*served)["resources"].Items()) {
    if (each["kind"].View() == owner.kind && !each["name"].View().contains('/')) return each["name"].String();
  }
  return Fail(fmt::format("{} has no kind {}", owner.api_version, owner.kind));
}

Parts WithJoinedGroups(const Job& job) {
  Parts parts = Carriers(job);
  for (const Part& group : job.joined) parts.push_back(&group);
  return parts;
}

}  // namespace

// A tenant may not read PriorityClasses, but learns from a dry run whether one exists.
Result<> CheckPriorityClass(kube::Client& client, const std::string& ns, const std::string& name) {
  const kube::Reply stored =
      client.Call({.path = kube::Resource{"scheduling.k8s.io/v1", "priorityclasses"}.Path("", name)});
  bool missing = stored.code == 404;
  if (stored.code == 403) {
    json pod = {{"metadata", {{"generateName", "berth-"}}}, {"spec", {{"priorityClassName", name}}}};
    pod["spec"]["containers"].push_back({{"name", "main"}, {"image", "none"}});
    const std::string path = kube::Resource{"v1", "pods"}.Path(ns) + "?dryRun=All";
    missing = client.Call({.method = kube::Method::kPost, .path = path, .body = TextOf(pod)})
                  .message.contains("no PriorityClass");
  }
  if (missing) return Fail(fmt::format("there is no PriorityClass {}", name));
  return {};
}

Result<std::string> Hold(kube::Client& client, const Job& job, bool stop) {
  if (const Result<> steerable = CheckSteerable(job); !steerable) return std::unexpected(steerable.error());
  const bool runs = std::ranges::any_of(job.pods, &Part::runs) && !job.paused();
  if (stop && runs && !MakesPods(job.top))
    return Fail(
        fmt::format("berth cannot stop {} so that it starts again; hold it without --stop, or cancel it", job.title()));
  Result<> done = Patch(client, Carriers(job), [](const Part&) { return Annotation(workload::kHold, "true"); });
  if (done && stop && runs) done = Stop(client, job);
  if (!done) return std::unexpected(done.error());
  if (!runs) return "held";
  return stop ? "held, and its pods are stopping" : "held; its running pods go on, unless you add --stop";
}

Result<std::string> Release(kube::Client& client, const Job& job) {
  if (job.finished()) return Fail(job.title() + " has finished");
  Parts marked = AllParts(job);
  std::erase_if(marked, [](const Part* part) { return !workload::IsHeld(part->meta); });
  const bool admitted = workload::Setting(job.top.meta, "berth.dev/admitted") == job.top.meta.uid;
  const bool for_kueue = !admitted && !workload::Setting(job.top.meta, workload::kKueueQueue).empty();
  const bool resumes = job.paused() && job.ours() && !for_kueue;
  if (marked.empty() && !resumes) return "is not on hold";
  Result<> done = Patch(client, marked, [&](const Part& part) {
    // A Deployment copies its annotations to its ReplicaSets, and takes none away.
    json patch = Annotation(workload::kHold, job.top.kind == "Deployment" ? json("false") : json());
    if (part.meta.labels.contains(workload::kHold)) patch["metadata"]["labels"][std::string(workload::kHold)] = nullptr;
    return patch;
  });
  if (done && resumes) {
    done = job.top.is_volcano_job() ? Command(client, job.top, "ResumeJob")
                                    : Patch(client, {&job.top}, [](const Part&) { return InSpec("suspend", false); });
  }
  if (!done) return std::unexpected(done.error());
  return "released";
}

Result<std::string> Cancel(kube::Client& client, const Job& job) {
  const auto of_default = [](const Part& part) { return part.scheduler_name == "default-scheduler"; };
  if (!job.ours() && (of_default(job.top) || std::ranges::any_of(job.pods, of_default)))
    return Fail(job.title() + " is not berth's: its pods are for default-scheduler. Use kubectl delete");
  Part owner = job.top;
  if (!owner.listed() && !owner.api_version.empty()) {
    Result<std::string> plural = PluralOf(client, owner);
    if (!plural) return plural;
    owner.plural = *plural;
    const kube::Reply reply = client.Call(live::Delete(owner.meta.ref()).To(owner.resource(), owner.meta.ref()));
    if (!reply.ok() && reply.code != 404 && reply.code != 409)
      return Fail(fmt::format("cannot delete {}: {}", job.title(), reply.Describe()));
  }
  // The garbage collector would see to most of them, but GPUs would stand idle meanwhile.
  if (const Result<> deleted = Delete(client, AllParts(job)); !deleted) return std::unexpected(deleted.error());
  const std::optional<api::Owner>& maker = job.top.meta.controller;
  if (!maker || maker->kind.ends_with("CronJob")) return "cancelled";
  return fmt::format("cancelled, but its owner, {} {}, may create it again", maker->kind, maker->name);
}

Result<std::string> MoveToQueue(kube::Client& client, const Job& job, const std::string& queue) {
  if (const Result<> steerable = CheckSteerable(job); !steerable) return std::unexpected(steerable.error());
  if (std::ranges::any_of(job.pods, &Part::runs)) {
    return Fail(fmt::format(
        "{} has running pods, which stay in the queue that they started in. First run: berth hold --stop {}",
        job.title(), job.title()));
  }
  const std::string& ns = job.top.meta.ns;
  const Result<inquiry::Reply> reply =
      inspect::Consult(client, {.ns = ns, .proposal = core::Proposal{.ns = ns, .queue = queue}});
  if (!reply) LogWarning(fmt::format("could not check that queue {} takes the job: {}", queue, reply.error().message));
  const core::Quote quote = reply && reply->quote ? *reply->quote : core::Quote{.queue = queue};
  if (!quote.refusal.empty()) return Fail(quote.refusal);
  const Result<> done = Patch(client, WithJoinedGroups(job), [&](const Part& part) {
    if (part.is_volcano_job() || (part.kind == "PodGroup" && (part.is_volcano_group() || !part.queue.empty())))
      return InSpec("queue", quote.queue);
    json patch = Annotation(workload::kQueueName, quote.queue);
    json& meta = patch["metadata"];
    if (MakesPods(part)) meta["annotations"][std::string(workload::kOverridesQueue)] = "true";
    // KubeRay reads the label.
    if (part.meta.labels.contains("volcano.sh/queue-name")) meta["labels"]["volcano.sh/queue-name"] = quote.queue;
    // A suspended job that comes to name a queue would else be admitted.
    if (&part == &job.top && job.paused()) meta["annotations"][std::string(workload::kHold)] = "true";
    return patch;
  });
  if (!done) return std::unexpected(done.error());
  return "moved to queue " + quote.queue;
}

Result<std::string> SetPriorityClass(kube::Client& client, const Job& job, const std::string& name) {
  Result<> done = CheckSteerable(job);
  if (done) done = CheckPriorityClass(client, job.top.meta.ns, name);
  if (!done) return std::unexpected(done.error());
  done = Patch(client, WithJoinedGroups(job), [&](const Part& part) {
    // The controller of any other owner may write its PodGroup's spec anew.
    const bool in_spec =
        part.is_volcano_job() || (part.is_volcano_group() && (job.top.is_volcano_job() || !part.meta.controller));
    if (!in_spec) return Annotation(workload::kPriorityClass, name);
    json patch = Annotation(workload::kPriorityClass, nullptr);
    patch["spec"]["priorityClassName"] = name;
    return patch;
  });
  if (!done) return std::unexpected(done.error());
  return "has the priority of class " + name;
}

}  // namespace berth::workloads
