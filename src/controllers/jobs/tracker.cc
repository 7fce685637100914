#include "controllers/jobs/tracker.h"

#include <algorithm>
#include <utility>

#include "k8s/api/decode.h"
#include "k8s/runtime/collections.h"

namespace berth::jobs {
namespace {

constexpr std::string_view kWithoutList = "running no Volcano Jobs";

NodeHealth HealthOf(api::Json node) {
  for (const api::Json& taint : node["spec"]["taints"].Items()) {
    if (taint["key"].View() == "node.kubernetes.io/unreachable") return NodeHealth::kUnreachable;
  }
  for (const api::Json& condition : node["status"]["conditions"].Items()) {
    if (condition["type"].View() != "Ready" || condition["status"].View() == "True") continue;
    return condition["status"].View() == "Unknown" ? NodeHealth::kUnreachable : NodeHealth::kDown;
  }
  return NodeHealth::kReady;
}

}  // namespace

Tracker::Tracker(live::Watches& watches, std::function<void(const std::string&)> changed,
                 const std::function<void()>& listed)
    : changed_(std::move(changed)),
      jobs_(watches.Subscribe(live::VolcanoJobs(), {.put = [this](api::Json json) { PutJob(json); },
                                                    .erase = [this](const api::Ref& ref) { EraseJob(ref); },
                                                    .listed = listed,
                                                    .without = kWithoutList})),
      pods_(watches.Subscribe(live::Pods(), {.put = [this](api::Json json) { PutPod(json); },
                                             .erase = [this](const api::Ref& ref) { ErasePod(ref); },
                                             .listed = listed,
                                             .without = kWithoutList})),
      groups_(watches.Subscribe(live::PodGroups(), {.put = [this](api::Json json) { PutGroup(json); },
                                                    .erase = [this](const api::Ref& ref) { EraseGroup(ref); },
                                                    .listed = listed,
                                                    .without = kWithoutList})),
      priority_classes_(watches.Subscribe(live::PriorityClasses(),
                                          {.put =
                                               [this](api::Json json) {
                                                 priorities_[json["metadata"]["name"].String()] =
                                                     api::DecodeInt32(json["value"]);
                                               },
                                           .erase = [this](const api::Ref& ref) { priorities_.erase(ref.name); },
                                           .listed = listed,
                                           .without = kWithoutList})),
      nodes_(watches.Subscribe(live::Nodes(),
                               {.put = [this](api::Json json) { PutNode(json); },
                                .erase = [this](const api::Ref& ref) { SetHealth(ref.name, NodeHealth::kDown); },
                                .listed = listed,
                                .without = kWithoutList})),
      volume_claims_(watches.Subscribe(
          live::VolumeClaims(), {.put = [this](api::Json json) { PutVolumeClaim(json); },
                                 .erase = [this](const api::Ref& ref) { single_writer_claims_.erase(ref.key()); },
                                 .listed = listed,
                                 .without = kWithoutList})) {}

bool Tracker::synced() const {
  return jobs_.synced() && pods_.synced() && groups_.synced() && priority_classes_.synced() && nodes_.synced() &&
         volume_claims_.synced();
}

std::shared_ptr<Tracked> Tracker::FindJob(std::string_view key) const {
  const std::shared_ptr<Tracked>* found = Find(by_key_, key);
  return found != nullptr ? *found : nullptr;
}

PodState* Tracker::FindPod(const api::Ref& ref) {
  const std::shared_ptr<Tracked>* owner = Find(pod_owners_, ref.key());
  return owner != nullptr ? Find((*owner)->observed.pods, ref.name) : nullptr;
}

std::vector<std::string> Tracker::keys(std::string_view ns) const {
  const std::string prefix = api::KeyOf(ns, "");
  std::vector<std::string> keys;
  for (auto at = by_key_.lower_bound(prefix); at != by_key_.end() && at->first.starts_with(prefix); ++at) {
    keys.push_back(at->first);
  }
  return keys;
}

// An ephemeral volume is not among them, since the next pod gets a new one.
std::string Tracker::SingleWriterVolumeOf(std::string_view ns, const PodState& pod) const {
  using enum api::PodVolume::Source;
  const auto found = std::ranges::find_if(pod.volumes, [&](const api::PodVolume& volume) {
    if (volume.source == kInlineDisk) return !volume.read_only;
    return volume.source == kClaim && single_writer_claims_.contains(api::KeyOf(ns, volume.name));
  });
  return found != pod.volumes.end() ? found->name : "";
}

std::shared_ptr<Tracked> Tracker::Entry(std::string_view ns, std::string_view name, std::string_view uid) {
  if (entries_.size() >= sweep_at_) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * entries_.size() + 1;
  }
  std::weak_ptr<Tracked>& entry = entries_[api::KeyOf(ns, uid)];
  std::shared_ptr<Tracked> tracked = entry.lock();
  if (!tracked) entry = tracked = std::make_shared<Tracked>(Tracked{.key = api::KeyOf(ns, name)});
  return tracked;
}

std::shared_ptr<Tracked> Tracker::OwnerOf(api::Json metadata) {
  for (const api::Json& owner : metadata["ownerReferences"].Items()) {
    if (owner["controller"].Bool() && owner["apiVersion"].View() == kJobType.api_version &&
        owner["kind"].View() == kJobType.kind) {
      return Entry(metadata["namespace"].View(), owner["name"].View(), owner["uid"].View());
    }
  }
  return nullptr;
}

void Tracker::PutJob(api::Json json) {
  auto job = std::make_shared<const Job>(ReadJob(json));
  const std::shared_ptr<Tracked> tracked = Entry(job->meta.ns, job->meta.name, job->meta.uid);
  tracked->status = ReadStatus(json["status"]);
  if (tracked->job && tracked->job->generation != job->generation) {
    tracked->observed.refusal.reset();
    tracked->quiet_until = tracked->resting_until = {};
  }
  tracked->key = job->meta.key();
  tracked->job = std::move(job);
  by_key_[tracked->key] = tracked;
  changed_(tracked->key);
}

void Tracker::EraseJob(const api::Ref& ref) {
  by_key_.erase(ref.key());
  changed_(ref.key());
}

void Tracker::PutPod(api::Json json) {
  const api::Json metadata = json["metadata"];
  const std::shared_ptr<Tracked> owner = OwnerOf(metadata);
  if (!owner && pod_owners_.empty()) return;
  const api::Ref ref{.ns = metadata["namespace"].String(), .name = metadata["name"].String()};
  if (const auto* known = Find(pod_owners_, ref.key()); known != nullptr && *known != owner) ErasePod(ref);
  if (!owner) return;
  PodStates& pods = owner->observed.pods;
  const PodState* before = Find(pods, ref.name);
  PodState state = ReadPodState(json, before);
  if (!state.node.empty()) {
    const NodeHealth* health = Find(health_, state.node);
    state.node_health = health != nullptr ? *health : NodeHealth::kDown;
  }
  if (before != nullptr && *before == state) return;
  if (before != nullptr) TakeOffNode(*before, ref);
  if (!state.node.empty()) pods_by_node_[state.node].insert(ref);
  pods[ref.name] = std::move(state);
  pod_owners_[ref.key()] = owner;
  changed_(owner->key);
}

void Tracker::ErasePod(const api::Ref& ref) {
  const auto entry = pod_owners_.extract(ref.key());
  if (entry.empty()) return;
  Tracked& owner = *entry.mapped();
  if (PodState* pod = Find(owner.observed.pods, ref.name)) {
    // Its leaving fell into a gap in the watch, so nothing says that it was not evicted.
    if (pod->present() && !pod->finished()) pod->interruption = Interruption::kDisrupted;
    pod->presence = Presence::kGone;
    TakeOffNode(*pod, ref);
  }
  // A later Job of the same name may be waiting for the pod's name.
  if (const std::shared_ptr<Tracked> heir = FindJob(owner.key)) heir->quiet_until = {};
  changed_(owner.key);
}

void Tracker::PutGroup(api::Json json) {
  const std::shared_ptr<Tracked> owner = OwnerOf(json["metadata"]);
  if (!owner) return;
  api::PodGroup group = api::DecodePodGroup(json, api::DecodeMeta(json["metadata"], "default"));
  if (group.meta.name != group.meta.controller->name + "-" + group.meta.controller->uid) return;
  group_owners_[group.meta.key()] = owner;
  owner->observed.group = std::move(group);
  changed_(owner->key);
}

void Tracker::EraseGroup(const api::Ref& ref) {
  const auto entry = group_owners_.extract(ref.key());
  if (entry.empty()) return;
  entry.mapped()->observed.group.reset();
  changed_(entry.mapped()->key);
}

void Tracker::TakeOffNode(const PodState& pod, const api::Ref& ref) {
  const auto pods = pods_by_node_.find(pod.node);
  if (pods == pods_by_node_.end()) return;
  pods->second.erase({.ns = ref.ns, .name = ref.name});
  if (pods->second.empty()) pods_by_node_.erase(pods);
}

void Tracker::PutNode(api::Json json) { SetHealth(json["metadata"]["name"].String(), HealthOf(json)); }

void Tracker::SetHealth(const std::string& node, NodeHealth health) {
  const NodeHealth before = std::exchange(health_.try_emplace(node, NodeHealth::kDown).first->second, health);
  if (health == NodeHealth::kDown) health_.erase(node);
  const std::set<api::Ref>* pods = Find(pods_by_node_, node);
  if (health == before || pods == nullptr) return;
  for (const api::Ref& ref : *pods) {
    Tracked& owner = *pod_owners_.at(ref.key());
    owner.observed.pods.at(ref.name).node_health = health;
    changed_(owner.key);
  }
}

void Tracker::PutVolumeClaim(api::Json json) {
  const std::string key = api::KeyOf(json["metadata"]["namespace"].View(), json["metadata"]["name"].View());
  const std::vector<std::string> modes = json["spec"]["accessModes"].Strings();
  const auto is_once = [](const std::string& mode) { return mode.starts_with("ReadWriteOnce"); };
  if (std::ranges::any_of(modes, is_once) && std::ranges::count(modes, "ReadWriteMany") == 0) {
    single_writer_claims_.insert(key);
  } else {
    single_writer_claims_.erase(key);
  }
}

}  // namespace berth::jobs
