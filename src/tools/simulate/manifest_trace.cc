#include "tools/simulate/manifest_trace.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "model/workload/adapters/adapter.h"
#include "model/workload/adapters/kueue.h"
#include "model/workload/annotations.h"
#include "model/workload/membership.h"
#include "model/workload/offline.h"
#include "model/workload/requests.h"
#include "model/workload/steps.h"
#include "tools/simulate/meter.h"

namespace berth::simulate {
namespace {

using GangSource = workload::GangKey::Source;

// A dump of a cluster is replayed from the last time that it tells of.
Instant OriginOf(const api::Manifests& manifests) {
  Instant latest;
  for (const api::Object& object : manifests.objects) {
    const auto* pod = std::get_if<api::Pod>(&object);
    latest = std::max({latest, api::MetaOf(object).created, pod != nullptr ? pod->started.value_or(latest) : latest});
  }
  return latest > Instant() ? latest : Trace().origin;
}

// The first of these objects that has the annotation decides.
Result<std::optional<Duration>> ReadTiming(const std::vector<const api::Meta*>& sources, std::string_view key) {
  for (const api::Meta* meta : sources) {
    const std::string_view text = workload::Setting(*meta, key);
    if (text.empty()) continue;
    const std::optional<Duration> span = workload::ReadDuration(text);
    if (span && *span <= std::chrono::seconds(kMaxTraceSeconds)) return span;
    return Fail(
        fmt::format(R"({}: metadata.annotations[{}]: "{}" is not a time such as "90s" or "1h30m", up to 126 years)",
                    meta->key(), key, text));
  }
  return std::nullopt;
}

std::string UserOf(const std::vector<const api::Meta*>& sources, const std::string& ns) {
  for (const api::Meta* meta : sources) {
    if (const std::string_view user = workload::UserNamedBy(*meta); !user.empty()) return std::string(user);
  }
  return ns;
}

// Sorts the objects of a cluster into jobs and the rest.
class JobSorter {
 public:
  JobSorter(std::vector<api::Object> objects, const core::Policy& policy, Trace& trace)
      : objects_(std::move(objects)), meter_(objects_), trace_(trace) {
    for (const api::Object& object : objects_) {
      const api::Meta& meta = api::MetaOf(object);
      by_key_[{object.index(), std::string(api::VarietyOf(object)), meta.key()}] = &object;
      if (std::holds_alternative<api::Queue>(object)) aliases_.Put(meta, true);
    }
    for (const api::Object& object : objects_) {
      const auto* pod = std::get_if<api::Pod>(&object);
      if (pod == nullptr) continue;
      const bool served = std::ranges::count(policy.scheduler_names, pod->spec.scheduler_name) > 0;
      if (pod->finished() || pod->meta.deleted) {
        taken_.insert(&object);
      } else if (served) {
        gangs_[MembershipOf(*pod).gang].push_back(&object);
      } else if (pod->spec.node_name.empty()) {
        ++foreign_;
      }
    }
  }

  Result<> Sort() {
    for (const auto& [key, pods] : gangs_) {
      if (Result<> added = AddJob(key, pods); !added) return added;
    }
    for (const api::Object& object : objects_) {
      if (!taken_.contains(&object)) trace_.cluster.push_back(object);
    }
    if (foreign_ > 0) {
      trace_.warnings.push_back(fmt::format("pending pods of another scheduler are left out: {}", foreign_));
    }
    if (const auto endless = std::ranges::count_if(trace_.jobs, [](const Job& job) { return !job.duration; })) {
      trace_.warnings.push_back(fmt::format("jobs without {} never end: {}", kDurationAnnotation, endless));
    }
    return {};
  }

 private:
  template <typename T>
  [[nodiscard]] const api::Object* Named(std::string_view ns, std::string_view name,
                                         const std::string& kind = "") const {
    static const size_t index = api::Object(T()).index();
    const auto* found = Find(by_key_, Key(index, kind, api::KeyOf(ns, name)));
    return found != nullptr ? *found : nullptr;
  }

  [[nodiscard]] const api::Meta* ControllerOf(const api::Pod& pod) const {
    const std::optional<api::Owner>& owner = pod.meta.controller;
    const api::Object* object = owner ? Named<api::Workload>(pod.meta.ns, owner->name, owner->kind) : nullptr;
    return object != nullptr ? &api::MetaOf(*object) : nullptr;
  }

  [[nodiscard]] const api::Workload* WorkloadNamed(std::string_view ns, std::string_view kind,
                                                   std::string_view name) const {
    return std::get_if<api::Workload>(Named<api::Workload>(ns, name, std::string(kind)));
  }

  [[nodiscard]] workload::Membership MembershipOf(const api::Pod& pod) const {
    return workload::MembershipOf(pod, ControllerOf(pod), {}, [&](std::string_view kind, std::string_view name) {
      return WorkloadNamed(pod.meta.ns, kind, name);
    });
  }

  [[nodiscard]] const api::Object* GroupOf(const workload::GangKey& key) const {
    return key.source == GangSource::kPodGroup ? Named<api::PodGroup>(key.ns, key.name, key.kind) : nullptr;
  }

  [[nodiscard]] std::string QueueOf(const api::Pod& pod, const api::Object* group) const {
    const auto* object = std::get_if<api::PodGroup>(group);
    const bool volcano = object != nullptr && !object->foreign();
    std::string name = object != nullptr ? object->spec.queue : "";
    if (name.empty() && group != nullptr) name = workload::QueueNamedBy(api::MetaOf(*group));
    const workload::Membership member = MembershipOf(pod);
    if (name.empty() && !volcano)
      name = member.queue.empty() ? aliases_.Resolve(pod.meta.ns, member.foreign_queue) : member.queue;
    const api::Object* ns = Named<api::Namespace>("", pod.meta.ns);
    if (ns != nullptr && (name.empty() || (volcano && name == "default"))) {
      name = workload::QueueNamedBy(api::MetaOf(*ns));
    }
    return name.empty() ? "default" : name;
  }

  // Adds the pod and the claims that were made for it. Returns how many GPUs it asks for.
  double AddPod(const api::Object& object, std::vector<const api::Object*>& parts) const {
    const auto& pod = std::get<api::Pod>(object);
    double gpus = meter_.Of(workload::EffectiveRequests(pod.spec));
    for (const api::PodClaim& entry : pod.spec.claims) {
      const api::Object* named = Named<api::ResourceClaim>(pod.meta.ns, entry.claim_name);
      const auto* claim = std::get_if<api::ResourceClaim>(named);
      if (claim == nullptr) continue;
      if (claim->meta.controller && claim->meta.controller->uid == pod.meta.uid) parts.push_back(named);
      for (const api::DeviceRequest& request : claim->spec.requests) {
        if (!request.alternatives.empty()) gpus += static_cast<double>(request.alternatives.front().count);
      }
    }
    parts.push_back(&object);
    return gpus;
  }

  Result<> AddJob(const workload::GangKey& key, const std::vector<const api::Object*>& pods) {
    if (std::ranges::all_of(pods, [](const api::Object* pod) { return workload::StepOf(*pod) > 0; })) {
      taken_.insert(pods.begin(), pods.end());
      trace_.warnings.push_back(
          fmt::format("pod {} and its gang are left out: they wait for Jobs of another gang to complete",
                      api::MetaOf(*pods.front()).key()));
      return {};
    }
    const api::Object* group = GroupOf(key);
    std::vector<const api::Object*> parts;
    std::vector<const api::Meta*> sources;
    if (group != nullptr) parts.push_back(group);
    if (group != nullptr) sources.push_back(&api::MetaOf(*group));
    std::map<int32_t, double> gpus_by_step;
    double gpus = 0;
    bool running = false;
    for (const api::Object* object : pods) {
      const auto& pod = std::get<api::Pod>(*object);
      double& of_step = gpus_by_step[workload::StepOf(*object)];
      of_step += AddPod(*object, parts);
      gpus = std::max(gpus, of_step);
      running = running || !pod.spec.node_name.empty();
      sources.push_back(&pod.meta);
      if (const api::Meta* controller = ControllerOf(pod)) sources.push_back(controller);
    }
    if (const workload::Membership member = MembershipOf(std::get<api::Pod>(*pods.front()));
        member.adapter != nullptr) {
      if (const api::Workload* owner = WorkloadNamed(key.ns, member.adapter->kind, member.workload))
        sources.push_back(&owner->meta);
    }
    const Result<std::optional<Duration>> arrival = ReadTiming(sources, kArrivalAnnotation);
    const Result<std::optional<Duration>> duration = ReadTiming(sources, kDurationAnnotation);
    if (!arrival || !duration) return std::unexpected(arrival ? duration.error() : arrival.error());
    Job job{.name = api::KeyOf(key.ns, key.name),
            .queue = QueueOf(std::get<api::Pod>(*pods.front()), group),
            .user = UserOf(sources, key.ns),
            .arrival = running ? Duration() : arrival->value_or(Duration()),
            .duration = *duration,
            .gpus = std::llround(std::clamp(std::ceil(gpus), 0.0, 1e15)),
            .began_before = running};
    std::vector<api::Object> objects;
    for (const api::Object* part : parts) {
      taken_.insert(part);
      api::Object& copy = objects.emplace_back(*part);
      if (job.arrival > Duration()) api::MetaOf(copy).created = {};
    }
    job.objects = [objects = std::move(objects)] { return objects; };
    trace_.jobs.push_back(std::move(job));
    return {};
  }

  // The type, the variety, and the object's key.
  using Key = std::tuple<size_t, std::string, std::string>;

  std::vector<api::Object> objects_;
  Meter meter_;
  workload::QueueAliases aliases_;
  Trace& trace_;
  std::map<Key, const api::Object*> by_key_;
  std::map<workload::GangKey, std::vector<const api::Object*>> gangs_;
  // What is not there from the start.
  std::set<const api::Object*> taken_;
  size_t foreign_ = 0;
};

}  // namespace

Result<Trace> TraceOfManifests(api::Manifests manifests, const core::Policy& policy) {
  Trace trace{.origin = OriginOf(manifests), .warnings = std::move(manifests.warnings)};
  workload::OfflineCluster cluster = workload::ApplyOffline(std::move(manifests), trace.origin, workload::Steps::kAll);
  for (const auto& [pod, cause] : cluster.rejections) {
    trace.warnings.push_back(fmt::format("an API server would not create pod {}: {}", pod.meta.key(), cause));
  }
  if (Result<> sorted = JobSorter(std::move(cluster.objects), policy, trace).Sort(); !sorted) {
    return std::unexpected(sorted.error());
  }
  return trace;
}

}  // namespace berth::simulate
