#include "tools/why/snapshot.h"

#include "scheduler/inputs/config.h"
#include "scheduler/inputs/volcano_policy.h"

namespace berth::inspect {
namespace {

// Shows the engine what it would see once the release was written. Returns whether that is a change.
bool CarryOut(const core::ClaimRelease& release, core::Engine& engine) {
  const api::ResourceClaim* stored = engine.FindClaim(release.claim.key());
  if (stored == nullptr) return false;
  api::ResourceClaim claim = *stored;
  if (release.remove) {
    engine.Erase(claim);
    return true;
  }
  if (!claim.allocation) return false;
  claim.allocation.reset();
  claim.reserved_for.clear();
  claim.device_statuses.clear();
  claim.meta.resource_version += '1';
  engine.Put(std::move(claim));
  return true;
}

// From the stored root, which a manifest of the same name would replace.
std::string PublishedConfig(const api::Manifests& manifests) {
  std::string text;
  ForEach<api::Queue>(manifests.objects, [&](const api::Queue& queue) {
    const std::string* found = Find(queue.meta.annotations, scheduler::kConfigAnnotation);
    if (queue.meta.name == "root" && found != nullptr) text = *found;
  });
  return text;
}

}  // namespace

Result<Snapshot> TakeSnapshot(api::Manifests manifests, const std::string& config_file, Instant now,
                              const std::function<void(const std::string&)>& warn) {
  scheduler::VolcanoPolicy volcano(warn);
  if (manifests.volcano_config) volcano.PutConfig(*manifests.volcano_config);
  for (const api::Object& object : manifests.objects) volcano.Put(object);
  core::Policy policy = volcano.Current().value_or(scheduler::Config{}).Over({});
  if (!config_file.empty()) {
    const Result<core::Policy> loaded = scheduler::LoadPolicy(config_file, policy);
    if (!loaded) return std::unexpected(loaded.error());
    policy = *loaded;
  } else if (const auto published = scheduler::ParseConfig(PublishedConfig(manifests), scheduler::kConfigAnnotation)) {
    policy = published->Over(policy);
  } else {
    warn("ignoring the configuration stored on Queue root: " + published.error().message);
  }
  return Snapshot{
      .cluster = workload::ApplyOffline(std::move(manifests), now), .policy = std::move(policy), .now = now};
}

core::Overview AsItStands(Snapshot snapshot) {
  core::Engine engine(snapshot.policy);
  engine.Recall(snapshot.past);
  for (api::Object& object : snapshot.cluster.objects) engine.Put(std::move(object));
  engine.ApplyBudgets(snapshot.now);
  return engine.Describe(snapshot.now);
}

std::vector<core::Effects> Rehearse(core::Engine& engine, std::vector<api::Object> objects, Instant now) {
  for (api::Object& object : objects) engine.Put(std::move(object));
  std::vector<core::Effects> steps;
  for (bool changed = true; changed;) {
    steps.push_back(engine.Decide(now));
    changed = false;
    for (const core::ClaimRelease& release : steps.back().releases) changed = CarryOut(release, engine) || changed;
  }
  return steps;
}

}  // namespace berth::inspect
