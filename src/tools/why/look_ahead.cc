#include "tools/why/look_ahead.h"

#include <algorithm>
#include <utility>

#include "model/workload/annotations.h"
#include "model/workload/sharing.h"
#include "model/workload/standing.h"

namespace berth::inspect {
namespace {

constexpr size_t kMostSteps = 32;

bool IsMove(const core::Eviction& eviction) { return eviction.reason == "Moved"; }

// Adds the pod as its controller would make it again, with its own claims.
void MakeAgain(core::Engine& engine, api::Pod pod, std::vector<api::Object>& objects) {
  for (const api::PodClaim& entry : pod.spec.claims) {
    const api::ResourceClaim* stored = engine.FindClaim(api::KeyOf(pod.meta.ns, entry.claim_name));
    if (stored == nullptr || !stored->meta.controller || stored->meta.controller->uid != pod.meta.uid) continue;
    objects.emplace_back(api::ResourceClaim{.meta = stored->meta, .spec = stored->spec});
    engine.Erase(objects.back());
  }
  pod.spec.node_name.clear();
  pod.phase = api::Pod::Phase::kPending;
  pod.started.reset();
  pod.meta.annotations.erase(std::string(workload::kEvictAt));
  objects.emplace_back(std::move(pod));
}

}  // namespace

LookAhead::LookAhead(const Snapshot& snapshot) {
  bool any_movable = snapshot.policy.yield_after.has_value();
  for (const api::Object& object : snapshot.cluster.objects) {
    const api::Meta& meta = api::MetaOf(object);
    any_movable = any_movable || !workload::Setting(meta, workload::kMovable).empty() ||
                  !workload::Setting(meta, workload::kYieldAfter).empty();
    const std::string* text = Find(meta.annotations, workload::kEvictAt);
    if (text == nullptr || !std::holds_alternative<api::Pod>(object)) continue;
    warned_.insert(meta.key());
    times_.insert(std::max(ParseTime(*text).value_or(snapshot.now), snapshot.now));
  }
  if (any_movable) times_.insert(snapshot.now + snapshot.policy.reserve_after);
}

// Returns the evictions.
std::vector<core::Eviction> LookAhead::Note(const std::vector<core::Effects>& steps, Instant at, bool is_later) {
  std::vector<core::Eviction> all;
  for (const core::Effects& effects : steps) {
    for (const core::Annotation& each : effects.annotations) {
      if (each.key != workload::kEvictAt || each.value.empty()) continue;
      warned_.insert(each.on.ref.key());
      times_.insert(ParseTime(each.value).value_or(at));
    }
    for (const core::Start& start : effects.starts) {
      for (const core::Binding& binding : start.bindings) {
        if (moved_.contains(binding.pod.key())) new_nodes_.emplace(binding.pod.key(), binding.node);
      }
    }
    for (const core::EvictionPlan& plan : effects.evictions) {
      if (plan.report_only) continue;
      const bool foreseen = std::ranges::any_of(
          plan.evictions, [&](const core::Eviction& each) { return IsMove(each) || warned_.contains(each.pod.key()); });
      for (const core::Eviction& each : plan.evictions) {
        if (is_later && foreseen) later_.emplace(each.pod.key(), Later{.eviction = each, .by = at});
        all.push_back(each);
      }
    }
  }
  return all;
}

void LookAhead::CarryOut(core::Engine& engine, std::vector<core::Eviction> evictions, Instant at) {
  for (size_t round = 0; round < kMostSteps && !evictions.empty(); ++round) {
    std::vector<api::Object> replacements;
    for (const core::Eviction& each : evictions) {
      const api::Pod* stored = engine.FindPod(each.pod.key());
      if (stored == nullptr) continue;
      api::Pod pod = *stored;
      engine.Erase(pod);
      if (IsMove(each) && moved_.insert(each.pod.key()).second) MakeAgain(engine, std::move(pod), replacements);
    }
    evictions = Note(Rehearse(engine, {}, at), at, true);
    if (replacements.empty()) continue;
    for (core::Eviction& each : Note(Rehearse(engine, std::move(replacements), at), at, true))
      evictions.push_back(std::move(each));
  }
}

void LookAhead::Play(core::Engine& engine, const std::vector<core::Effects>& steps, Instant now) {
  std::vector<core::Eviction> evictions = Note(steps, now, false);
  if (times_.empty()) return;
  CarryOut(engine, std::move(evictions), now);
  for (size_t step = 1; step <= kMostSteps && !times_.empty(); ++step) {
    now = std::max(now, step < kMostSteps ? *times_.begin() : *times_.rbegin());
    times_.erase(times_.begin());
    CarryOut(engine, Note(Rehearse(engine, {}, now), now, true), now);
  }
}

}  // namespace berth::inspect
