#include "tools/why/what_if.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "model/workload/pod_sets.h"

namespace berth::inspect {
namespace {

constexpr size_t kObjectsInAllTries = 3'000'000;
constexpr size_t kMostTries = 200;
constexpr size_t kMostDescribedPods = 10'000;

}  // namespace

WhatIf::WhatIf(const Snapshot& snapshot, const Party& party)
    : snapshot_(snapshot),
      party_(party),
      tries_left_(std::clamp<size_t>(kObjectsInAllTries / (objects().size() + 1), 1, kMostTries)) {
  if (const auto* group = std::get_if<api::PodGroup>(party.group)) ask_.group = *group;

  for (const api::Pod* pod : party.waiting) ask_.pods.push_back(*pod);
  if (ask_.group && ask_.pods.empty()) AddDescribedPods();
  // These sum up the pods, and would follow any change to them.
  if (ask_.group && !ask_.pods.empty()) {
    ask_.group->spec.min_resources.clear();
    ask_.group->meta.annotations.erase(std::string(workload::kPodSets));
  }
  AddClaims();
}

bool WhatIf::has_min_resources() const {
  const auto* group = std::get_if<api::PodGroup>(party_.group);
  return group != nullptr && !group->spec.min_resources.empty();
}

void WhatIf::AddDescribedPods() {
  const api::Meta& group = ask_.group->meta;
  const std::string* text = Find(group.annotations, workload::kPodSets);
  if (text == nullptr) return;
  for (const workload::PodSet& set :
       workload::DecodePodSets(*text, group.ns).value_or(std::vector<workload::PodSet>())) {
    for (int32_t i = 0; i < set.count && ask_.pods.size() < kMostDescribedPods; ++i) {
      api::Pod& pod = ask_.pods.emplace_back(set.pod);
      pod.meta.name = pod.meta.uid = fmt::format("{}.{}", group.name, ask_.pods.size());
      pod.meta.created = group.created;
      pod.meta.annotations["scheduling.k8s.io/group-name"] = group.name;
      if (!set.partition_label.empty()) pod.meta.labels[set.partition_label] = std::to_string(i / set.partition_size);
      pod.spec.scheduler_name = snapshot_.policy.scheduler_names.front();
      if (!pod.spec.priority) pod.spec.priority = 0;
    }
  }
}

void WhatIf::AddClaims() {
  if (ask_.pods.empty()) return;
  const std::string& ns = ask_.pods.front().meta.ns;
  StringMap<const api::ClaimSpec*> templates;
  ForEach<api::ResourceClaimTemplate>(objects(), [&](const api::ResourceClaimTemplate& each) {
    if (each.meta.ns == ns) templates[each.meta.name] = &each.spec;
  });
  std::set<std::string> named;
  for (api::Pod& pod : ask_.pods) {
    for (api::PodClaim& entry : pod.spec.claims) {
      const api::ClaimSpec* const* spec = entry.claim_name.empty() ? Find(templates, entry.template_name) : nullptr;
      if (spec == nullptr) {
        named.insert(entry.claim_name);
        continue;
      }
      entry.claim_name = pod.meta.name + "." + entry.name;
      ask_.claims.push_back({.meta = {.ns = ns,
                                      .name = entry.claim_name,
                                      .uid = entry.claim_name,
                                      .controller = api::Owner{"Pod", pod.meta.name, pod.meta.uid}},
                             .spec = **spec});
    }
  }
  ForEach<api::ResourceClaim>(objects(), [&](const api::ResourceClaim& each) {
    if (each.meta.ns == ns && !each.allocation && named.contains(each.meta.name)) ask_.claims.push_back(each);
  });
}

WhatIf::Outcome WhatIf::Try(Ask ask) {
  if (exhausted()) return Outcome::kWaits;
  --tries_left_;
  std::set<std::string> wanted;
  for (const api::Pod& pod : ask.pods) wanted.insert(pod.meta.key());
  // A later object replaces an earlier one of its name.
  std::vector<api::Object> changed = objects();
  if (ask.group) changed.emplace_back(*ask.group);
  if (ask.queue) changed.emplace_back(*ask.queue);
  // A claim's spec never changes in a cluster, so the engine must not see the old one.
  std::set<std::string> claims;
  for (const api::ResourceClaim& claim : ask.claims) claims.insert(claim.meta.key());
  std::erase_if(changed, [&](const api::Object& object) {
    return (std::holds_alternative<api::ResourceClaim>(object) && claims.contains(api::MetaOf(object).key())) ||
           (std::holds_alternative<api::Pod>(object) && wanted.contains(api::MetaOf(object).key()));
  });
  for (api::ResourceClaim& claim : ask.claims) changed.emplace_back(std::move(claim));
  for (api::Pod& pod : ask.pods) changed.emplace_back(std::move(pod));

  core::Engine engine(snapshot_.policy);
  engine.Recall(snapshot_.past);
  bool starts = false;
  std::set<api::Ref> displaced = party_.starting;
  for (const core::Effects& effects : Rehearse(engine, std::move(changed), snapshot_.now)) {
    for (const core::Start& start : effects.starts) {
      for (const core::Binding& binding : start.bindings) {
        starts = starts || wanted.contains(binding.pod.key());
        displaced.erase(binding.pod);
      }
    }
  }
  // Taking the room of the job's other pods is no help.
  if (!displaced.empty()) return Outcome::kWaits;
  if (starts) return Outcome::kStarts;
  const std::optional<core::Diagnosis> diagnosis = engine.Diagnose(*party_.gang);
  // A group with no pods starts by being admitted.
  if (!diagnosis) return wanted.empty() ? Outcome::kStarts : Outcome::kWaits;
  return diagnosis->wait.reason == "WaitingForEviction" ? Outcome::kEvicts : Outcome::kWaits;
}

}  // namespace berth::inspect
