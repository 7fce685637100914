// Reads the objects that jobs are made of.

#include <algorithm>
#include <iterator>
#include <utility>

#include "k8s/api/decode.h"
#include "k8s/runtime/collections.h"
#include "model/devices/product.h"
#include "model/workload/accelerators.h"
#include "model/workload/adapters/adapter.h"
#include "model/workload/adapters/jobset.h"
#include "model/workload/annotations.h"
#include "model/workload/endings.h"
#include "model/workload/pod_sets.h"
#include "model/workload/requests.h"
#include "scheduler/inputs/sources.h"
#include "tools/jobs/job.h"
#include "tools/why/consult.h"

namespace berth::workloads {
namespace {

// No real job comes near it, and it keeps sums in range.
int64_t Bounded(int64_t count) { return std::clamp<int64_t>(count, 0, 10'000'000); }

int64_t GpusIn(const api::ResourceList& requests) {
  int64_t gpus = 0;
  for (const auto& [name, amount] : requests) {
    if (workload::NamesAnAccelerator(name) && !name.contains("deviceclass/")) gpus += Bounded(amount.Value());
  }
  return gpus;
}

int64_t GpusIn(const api::ClaimSpec& claim) {
  int64_t gpus = 0;
  for (const api::DeviceRequest& request : claim.requests) {
    if (request.alternatives.empty()) continue;
    const api::DeviceAsk& ask = request.alternatives.front();
    if (!ask.admin_access && devices::DrivesAccelerators(devices::AsWords(ask.device_class)))
      gpus += Bounded(ask.count);
  }
  return gpus;
}

class Lister {
 public:
  Lister(kube::Client& client, std::string ns) : client_(client), ns_(std::move(ns)) {}

  // Claims come first, since pods refer to them.
  Result<std::vector<Part>> ListAll() {
    std::vector<live::Collection> collections = {live::ClaimTemplates(),
                                                 live::Claims(),
                                                 live::VolcanoJobs(),
                                                 live::BatchJobs(),
                                                 live::RayJobs(),
                                                 live::RayClusters(),
                                                 {"Deployment", "deployments", {"apps/v1"}},
                                                 {"ReplicaSet", "replicasets", {"apps/v1"}},
                                                 {"StatefulSet", "statefulsets", {"apps/v1"}},
                                                 {"DaemonSet", "daemonsets", {"apps/v1"}},
                                                 live::PodGroups()};
    std::ranges::move(scheduler::AdaptedCollections(), std::back_inserter(collections));
    collections.push_back(live::Pods());
    for (const live::Collection& each : collections) {
      for (const std::string_view version : each.versions) {
        const Result<> listed = client_.List({std::string(version), std::string(each.plural)}, {.ns = ns_},
                                             [&](api::Json json) { Add({version, each.kind}, each.plural, json); });
        if (listed) break;
        const bool absent = inspect::IsForbidden(listed.error()) || listed.error().message.contains(": 404");
        if (each.kind == "Pod" || !absent) return std::unexpected(listed.error());
      }
    }
    return std::move(parts_);
  }

 private:
  void Add(api::Type type, std::string_view plural, api::Json json) {
    Part part{.api_version = std::string(type.api_version),
              .kind = std::string(type.kind),
              .plural = std::string(plural),
              .meta = api::DecodeMeta(json["metadata"], "default")};
    if (type.kind.starts_with("ResourceClaim")) {
      const api::Object object = api::DecodeOrThrow(type, json);
      if (const auto* claim = std::get_if<api::ResourceClaim>(&object)) claims_[part.meta.key()] = GpusIn(claim->spec);
      if (const auto* source = std::get_if<api::ResourceClaimTemplate>(&object))
        templates_[part.meta.key()] = GpusIn(source->spec);
      return;
    }
    for (const api::Json owner : json["metadata"]["ownerReferences"].Items()) {
      if (owner["controller"].Bool()) part.owner_api_version = owner["apiVersion"].String();
    }
    // A job must be listed, and so be cancelled, even if its spec cannot be read.
    try {
      type.kind == "Pod"        ? ReadPod(json, part)
      : type.kind == "PodGroup" ? ReadGroup(type, json, part)
                                : ReadWorkload(json, part);
    } catch (const api::FieldError& error) {
      part.wait = api::Condition{.reason = "InvalidSpec", .message = error.what()};
    }
    parts_.push_back(std::move(part));
  }

  // With `once`, a claim that several pods share counts for the first.
  int64_t GpusOf(const api::Pod& pod, const std::string& ns, bool once) {
    int64_t gpus = GpusIn(workload::EffectiveRequests(pod.spec));
    for (const api::PodClaim& entry : pod.spec.claims) {
      if (const int64_t* each = Find(templates_, api::KeyOf(ns, entry.template_name))) {
        gpus += *each;
      } else if (int64_t* named = once ? Find(claims_, api::KeyOf(ns, entry.claim_name)) : nullptr) {
        gpus += pod.finished() ? 0 : std::exchange(*named, 0);
      }
    }
    return Bounded(gpus);
  }

  void ReadPod(api::Json json, Part& part) {
    const api::Pod pod = api::DecodePod(json, part.meta);
    const workload::GangKey gang = workload::MembershipOf(pod, nullptr).gang;
    using Source = workload::GangKey::Source;
    if (gang.source == Source::kPodGroup || gang.source == Source::kLabel) part.group = gang.name;
    part.scheduler_name = pod.spec.scheduler_name;
    part.gpus = GpusOf(pod, part.meta.ns, true);
    part.finished = pod.finished();
    part.node = pod.spec.node_name;
    part.started = pod.phase != api::Pod::Phase::kPending;
    if (pod.scheduled && pod.scheduled->status == "False") part.wait = pod.scheduled;
  }

  void ReadGroup(api::Type type, api::Json json, Part& part) {
    const Result<api::Object> object = workload::Decode(type, json);
    const auto* group = object ? std::get_if<api::PodGroup>(&*object) : nullptr;
    if (group == nullptr) return;
    part.queue = group->spec.queue;
    part.phase = group->status.phase;
    part.finished = part.phase == "Completed" || part.phase == "Finished";
    part.pods = group->spec.min_member;
    for (const api::Condition& each : group->status.conditions) {
      if (each.type == "Unschedulable" && each.status == "True") part.wait = each;
    }
    const std::string_view described = workload::Setting(part.meta, workload::kPodSets);
    for (const workload::PodSet& set :
         workload::DecodePodSets(described, part.meta.ns).value_or(std::vector<workload::PodSet>()))
      part.gpus += Bounded(set.count) * GpusOf(set.pod, part.meta.ns, false);
    part.gpus = std::max(part.gpus, GpusIn(workload::MinimumResources(group->spec)));
  }

  void AddTemplate(api::Json source, int64_t count, Part& part) {
    if (!source["spec"]) return;
    const api::Pod pod = api::DecodePod(source, {.labels = api::DecodeLabels(source["metadata"]["labels"]),
                                                 .annotations = api::DecodeLabels(source["metadata"]["annotations"])});
    if (part.scheduler_name.empty()) part.scheduler_name = pod.spec.scheduler_name;
    if (part.queue.empty()) part.queue = workload::QueueNamedBy(pod.meta);
    part.pods += Bounded(count);
    part.gpus += Bounded(count) * GpusOf(pod, part.meta.ns, false);
  }

  void ReadWorkload(api::Json json, Part& part) {
    const api::Json spec = json["spec"];
    const api::Json status = json["status"];
    part.suspended = spec["suspend"].Bool();
    if (part.is_volcano_job()) {
      part.phase = status["state"]["phase"].String("Pending");
      part.finished = part.phase == "Completed" || part.phase == "Failed" || part.phase == "Terminated";
      if (const std::string reason = status["state"]["reason"].String(); !reason.empty())
        part.wait = api::Condition{.reason = reason, .message = status["state"]["message"].String()};
      part.queue = spec["queue"].String("default");
      part.scheduler_name = spec["schedulerName"].String("volcano");
      for (const api::Json task : spec["tasks"].Items()) AddTemplate(task["template"], task["replicas"].Int(), part);
    } else if (part.kind.starts_with("Ray")) {
      part.finished = workload::RayJobIsOver(status);
      const api::Json cluster = part.kind == "RayJob" ? spec["rayClusterSpec"] : spec;
      AddTemplate(cluster["headGroupSpec"]["template"], 1, part);
      for (const api::Json group : cluster["workerGroupSpecs"].Items())
        AddTemplate(group["template"], Bounded(group["replicas"].Int()) * Bounded(group["numOfHosts"].Int(1)), part);
    } else if (part.kind == "JobSet") {
      part.finished = workload::JobSetIsOver(status);
      for (const api::Json job : spec["replicatedJobs"].Items()) {
        const api::Json inner = job["template"]["spec"];
        AddTemplate(inner["template"], Bounded(job["replicas"].Int(1)) * Bounded(inner["parallelism"].Int(1)), part);
      }
    } else if (part.kind == "LeaderWorkerSet") {
      const api::Json group = spec["leaderWorkerTemplate"];
      AddTemplate(group["workerTemplate"], Bounded(spec["replicas"].Int(1)) * Bounded(group["size"].Int(1)), part);
    } else if (part.kind == "Job") {
      part.finished = workload::BatchJobIsOver(status);
      const int64_t parallelism = spec["parallelism"].Int(1);
      AddTemplate(spec["template"], std::min(parallelism, spec["completions"].Int(parallelism)), part);
    } else {
      AddTemplate(spec["template"], spec["replicas"].Int(), part);
    }
  }

  kube::Client& client_;
  std::string ns_;
  std::vector<Part> parts_;
  // Their GPUs, by key.
  StringMap<int64_t> claims_;
  StringMap<int64_t> templates_;
};

}  // namespace

Result<std::vector<Job>> ListJobs(kube::Client& client, const std::string& ns) {
  Result<std::vector<Part>> parts = Lister(client, ns).ListAll();
  if (!parts) return std::unexpected(parts.error());
  return Assemble(*parts);
}

}  // namespace berth::workloads
