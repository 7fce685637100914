#include "controllers/cleanup/gpu_holders.h"

#include <algorithm>
#include <set>

#include "controllers/cleanup/scopes.h"
#include "k8s/api/decode.h"
#include "k8s/runtime/collections.h"
#include "model/workload/accelerators.h"
#include "model/workload/annotations.h"
#include "model/workload/membership.h"

namespace berth::cleanup {
namespace {

std::optional<Subject> ControllerIn(api::Json metadata) {
  for (const api::Json owner : metadata["ownerReferences"].Items()) {
    if (!owner["controller"].Bool()) continue;
    return Subject{.api_version = owner["apiVersion"].String(),
                   .kind = owner["kind"].String(),
                   .ref = {metadata["namespace"].String(), owner["name"].String(), owner["uid"].String()}};
  }
  return std::nullopt;
}

int64_t PluginGpusOf(api::Json spec) {
  constexpr int64_t kMostInOneContainer = 1'000'000;
  int64_t gpus = 0;
  for (const api::Json container : spec["containers"].Items()) {
    container["resources"]["limits"].ForEachField([&](std::string_view name, api::Json amount) {
      if (workload::NamesAnAccelerator(name)) gpus += std::min(amount.AsQuantity().Value(), kMostInOneContainer);
    });
  }
  return gpus;
}

std::vector<std::string> ClaimKeysOf(api::Json pod) {
  std::vector<std::string> keys;
  for (const api::Json list : {pod["spec"]["resourceClaims"], pod["status"]["resourceClaimStatuses"]}) {
    for (const api::Json claim : list.Items()) {
      const std::string_view name = claim["resourceClaimName"].View();
      if (!name.empty()) keys.push_back(api::KeyOf(pod["metadata"]["namespace"].View(), name));
    }
  }
  return keys;
}

}  // namespace

GpuHolders::GpuHolders(live::Watches& watches, const std::function<void()>& listed) {
  const auto subscribe = [&](live::Collection collection, std::function<void(api::Json)> put,
                             std::function<void(const api::Ref&)> erase) {
    feeds_.push_back(&watches.Subscribe(
        std::move(collection),
        {.put = std::move(put), .erase = std::move(erase), .listed = listed, .without = kWithoutCleanup}));
  };
  subscribe(live::Pods(), [this](api::Json json) { PutPod(json); }, [this](const api::Ref& ref) { Erase(ref.uid); });
  subscribe(
      live::Claims(), [this](api::Json json) { PutClaim(json); },
      [this](const api::Ref& ref) { claim_gpus_.erase(ref.key()); });
  // A Deployment copies its annotations to its ReplicaSets.
  for (const live::Collection& owners :
       {live::Collection{"ReplicaSet", "replicasets", {"apps/v1"}},
        live::Collection{"StatefulSet", "statefulsets", {"apps/v1"}}, live::BatchJobs(), live::VolcanoJobs(),
        live::RayClusters(), live::RayJobs()}) {
    subscribe(
        live::MetadataOf(owners), [this, kind = owners.kind](api::Json json) { PutOwner(kind, json); },
        [this](const api::Ref& ref) { Erase(ref.uid); });
  }
}

bool GpuHolders::synced() const { return std::ranges::all_of(feeds_, &live::Feed::synced); }

void GpuHolders::PutPod(api::Json json) {
  const api::Json metadata = json["metadata"];
  const std::string_view phase = json["status"]["phase"].View();
  Erase(metadata["uid"].String());
  if (phase == "Succeeded" || phase == "Failed" || metadata["deletionTimestamp"]) return;
  Pod pod{.plugin_gpus = PluginGpusOf(json["spec"]), .claims = ClaimKeysOf(json)};
  if (pod.plugin_gpus == 0 && pod.claims.empty()) return;
  pod.meta = api::DecodeMeta(metadata, "default");
  pod.node = json["spec"]["nodeName"].String();
  pod.scheduler_name = json["spec"]["schedulerName"].String();
  pod.queue = workload::QueueNamedBy(pod.meta);
  pod.group = workload::Setting(pod.meta, "scheduling.k8s.io/group-name");
  pod.controller = ControllerIn(metadata);
  pod.pending = phase != "Running";
  pod.meta.labels.clear();
  pod.meta.controller.reset();
  std::erase_if(pod.meta.annotations, [](const auto& entry) { return !entry.first.starts_with("berth.dev/"); });
  const std::string uid = pod.meta.uid;
  if (pod.controller) dependents_.emplace(pod.controller->ref.uid, uid);
  pods_.emplace(uid, std::move(pod));
}

void GpuHolders::PutClaim(api::Json json) {
  const std::string key = api::KeyOf(json["metadata"]["namespace"].View(), json["metadata"]["name"].View());
  const std::vector<api::Json> results = json["status"]["allocation"]["devices"]["results"].Items();
  const int64_t gpus = std::ranges::count_if(results, [](api::Json result) {
    return result["driver"].View().contains("gpu") && !result["adminAccess"].Bool();
  });
  gpus > 0 ? void(claim_gpus_[key] = gpus) : void(claim_gpus_.erase(key));
}

void GpuHolders::PutOwner(std::string_view kind, api::Json json) {
  const api::Meta meta = api::DecodeMeta(json["metadata"], "default");
  Erase(meta.uid);
  const Owner& owner = owners_[meta.uid] = {.scope = ScopeOf(kind, meta),
                                            .queue = std::string(workload::QueueNamedBy(meta)),
                                            .has_clock = meta.annotations.contains(WordsOf(Cause::kGpusIdle).clock_key),
                                            .controller = ControllerIn(json["metadata"])};
  if (owner.controller) dependents_.emplace(owner.controller->ref.uid, meta.uid);
}

void GpuHolders::Erase(const std::string& uid) {
  const auto unlink = [&](const auto& entry) {
    if (entry && entry.mapped().controller) dependents_.erase({entry.mapped().controller->ref.uid, uid});
  };
  unlink(pods_.extract(uid));
  unlink(owners_.extract(uid));
}

bool GpuHolders::HoldsGpus(const Pod& pod) const {
  return pod.plugin_gpus > 0 ||
         std::ranges::any_of(pod.claims, [&](const std::string& key) { return claim_gpus_.contains(key); });
}

std::vector<Subject> GpuHolders::LineOf(const Pod& pod) const {
  constexpr size_t kDeepestLine = 8;
  std::vector<Subject> line = {{.api_version = "v1", .kind = "Pod", .ref = pod.meta.ref()}};
  const std::optional<Subject>* above = &pod.controller;
  while (*above && (*above)->kind != "CronJob" && line.size() < kDeepestLine) {
    line.push_back(**above);
    const Owner* owner = Find(owners_, line.back().ref.uid);
    if (owner == nullptr) break;
    above = &owner->controller;
  }
  return line;
}

StringMap<GpuHolders::Workload> GpuHolders::Workloads() const {
  StringMap<Workload> workloads;
  std::set<std::pair<const Workload*, api::Labels>> known_scopes;
  for (const auto& [uid, pod] : pods_) {
    if (pod.meta.ns == "kube-system" || !(pod.pending || HoldsGpus(pod))) continue;
    const std::vector<Subject> line = LineOf(pod);
    if (line.back().kind == "DaemonSet" || line.back().kind == "Node") continue;
    Workload& workload = workloads[line.back().ref.uid];
    workload.subject = line.back();
    workload.pods.push_back(&pod);
    const auto add = [&](const Scope& scope, const std::string& queue, bool has_clock) {
      if (workload.queue.empty()) workload.queue = queue;
      workload.has_clock = workload.has_clock || has_clock;
      if (!scope.annotations.empty() && known_scopes.emplace(&workload, scope.annotations).second) {
        workload.scopes.push_back(scope);
      }
    };
    for (size_t i = line.size() - 1; i > 0; --i) {
      if (const Owner* owner = Find(owners_, line[i].ref.uid)) add(owner->scope, owner->queue, owner->has_clock);
    }
    add(ScopeOf("Pod", pod.meta), pod.queue, pod.meta.annotations.contains(WordsOf(Cause::kGpusIdle).clock_key));
  }
  return workloads;
}

int64_t GpuHolders::GpusUnder(std::string_view uid) const {
  int64_t gpus = 0;
  std::set<std::string_view> counted;
  // Owners may form a ring.
  std::set<std::string_view> seen = {uid};
  for (std::vector<std::string_view> unvisited = {uid}; !unvisited.empty();) {
    const std::string next(unvisited.back());
    unvisited.pop_back();
    for (auto each = dependents_.lower_bound({next, ""}); each != dependents_.end() && each->first == next; ++each) {
      if (seen.insert(each->second).second) unvisited.push_back(each->second);
    }
    const Pod* pod = Find(pods_, next);
    if (pod == nullptr || pod->node.empty()) continue;
    gpus += pod->plugin_gpus;
    for (const std::string& key : pod->claims) {
      const int64_t* held = Find(claim_gpus_, key);
      if (held != nullptr && counted.insert(key).second) gpus += *held;
    }
  }
  return gpus;
}

}  // namespace berth::cleanup
