#include "tools/why/evictions.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <set>

#include "k8s/runtime/collections.h"

namespace berth::inspect {
namespace {

// An evicted pod is gone, so a job's are known by their names. Those of the job train-2 also begin with "train-".
class PodNames {
 public:
  PodNames(const std::vector<api::Object>& objects, const Target& job, const Party& party) : job_(job.name) {
    for (const api::Pod* pod : party.pods) {
      own_.insert(pod->meta.name);
      if (pod->meta.controller) own_.insert(pod->meta.controller->name);
    }
    for (const api::Object& object : objects) {
      const api::Meta& meta = api::MetaOf(object);
      const bool is_pod = std::holds_alternative<api::Pod>(object);
      if (&object == party.group || (!is_pod && meta.controller && meta.controller->name == job_)) {
        own_.insert(meta.name);
        continue;
      }
      if (is_pod || !meta.controller) others_.insert(meta.name);
      if (meta.controller) others_.insert(meta.controller->name);
    }
  }

  // The longest name that it begins with decides.
  [[nodiscard]] bool Includes(std::string pod) const {
    if (pod != job_ && !pod.starts_with(job_ + "-")) return own_.contains(pod);
    for (; pod != job_ && !own_.contains(pod); pod.resize(pod.rfind('-'))) {
      if (others_.contains(pod)) return false;
    }
    return true;
  }

 private:
  std::string job_;
  std::set<std::string> own_;
  std::set<std::string> others_;
};

// When the present job of that name was created, as far as is known. Its group may have been made again since.
std::optional<Instant> CreationOf(kube::Client& client, const std::vector<api::Object>& objects, const std::string& ns,
                                  const std::string& job) {
  std::optional<Instant> created;
  const auto note = [&](Instant at) { created = std::min(created.value_or(at), at); };
  for (const api::Object& object : objects) {
    const api::Meta& meta = api::MetaOf(object);
    if (std::holds_alternative<api::Pod>(object)) continue;
    if (meta.name == job || (meta.controller && meta.controller->name == job)) note(meta.created);
  }
  api::JsonParser parser;
  for (const live::Collection& kind : {live::VolcanoJobs(), live::RayJobs(), live::RayClusters()}) {
    const kube::Resource resource{std::string(kind.versions.front()), std::string(kind.plural)};
    const kube::Reply reply = client.Call({.path = resource.Path(ns, job)});
    if (!reply.ok()) continue;
    if (const Result<api::Json> object = parser.Parse(reply.body))
      note((*object)["metadata"]["creationTimestamp"].Time().value_or(Instant()));
  }
  return created;
}

// What came earlier befell a namesake. A pod that its controller has made again goes on from its forerunner.
std::optional<Instant> BeginningOf(kube::Client& client, const std::vector<api::Object>& objects, const Target& target,
                                   const Party& party) {
  if (!party.is_pod) return CreationOf(client, objects, target.ns, target.name);
  if (party.pods.empty()) return std::nullopt;
  const api::Meta& pod = party.pods.front()->meta;
  if (!pod.controller) return pod.created;
  return CreationOf(client, objects, target.ns, pod.controller->name);
}

}  // namespace

std::vector<PastEviction> ReadEvictions(kube::Client& client, const std::vector<api::Object>& objects,
                                        const Target& target, const Party& party) {
  const PodNames names(objects, target, party);
  std::vector<PastEviction> evictions;
  const auto add = [&](api::Json event) {
    const std::string pod = event["involvedObject"]["name"].String();
    if (party.is_pod ? pod != target.name : !names.Includes(pod)) return;
    // The taint managers give the same reason when they call an eviction off.
    if (event["message"].View().starts_with("Cancelling deletion")) return;
    const Instant created = event["metadata"]["creationTimestamp"].Time().value_or(Instant());
    evictions.push_back({pod, event["lastTimestamp"].Time().value_or(created), event["message"].String()});
  };
  // berth's own, kube-scheduler's, the kubelet's, and those for the taints of nodes and of devices.
  for (const char* reason : {"Evict", "Preempted", "Evicted", "TaintManagerEviction", "DeviceTaintManagerEviction"}) {
    const std::string selector = fmt::format("involvedObject.kind=Pod,reason={}", reason);
    (void)client.List({"v1", "events"}, {.ns = target.ns, .field_selector = selector}, add);
  }
  if (evictions.empty()) return evictions;
  if (const std::optional<Instant> since = BeginningOf(client, objects, target, party))
    std::erase_if(evictions, [&](const PastEviction& each) { return each.at < *since; });
  std::ranges::stable_sort(evictions, std::greater(), &PastEviction::at);
  return evictions;
}

}  // namespace berth::inspect
