#include "controllers/jobs/tracker.h"

#include <utility>

#include "k8s/api/decode.h"
#include "k8s/runtime/collections.h"

namespace berth::jobs {
namespace {

constexpr std::string_view kWithoutList = "running no Volcano Jobs";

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
                                           .without = kWithoutList})) {}

bool Tracker::synced() const {
  return jobs_.synced() && pods_.synced() && groups_.synced() && priority_classes_.synced();
}

std::shared_ptr<Tracked> Tracker::FindJob(std::string_view key) const {
  const std::shared_ptr<Tracked>* found = Find(by_key_, key);
  return found != nullptr ? *found : nullptr;
}

std::vector<std::string> Tracker::keys() const {
  std::vector<std::string> keys;
  keys.reserve(by_key_.size());
  for (const auto& [key, tracked] : by_key_) keys.push_back(key);
  return keys;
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
    tracked->quiet_until = {};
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
  if (before != nullptr && *before == state) return;
  pods[ref.name] = std::move(state);
  pod_owners_[ref.key()] = owner;
  changed_(owner->key);
}

void Tracker::ErasePod(const api::Ref& ref) {
  const auto entry = pod_owners_.extract(ref.key());
  if (entry.empty()) return;
  Tracked& owner = *entry.mapped();
  if (PodState* pod = Find(owner.observed.pods, ref.name)) pod->presence = Presence::kGone;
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

}  // namespace berth::jobs
