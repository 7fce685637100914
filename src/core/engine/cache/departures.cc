#include "core/engine/cache/departures.h"

#include <algorithm>
#include <chrono>
#include <memory>

#include "core/engine/cache/cache.h"
#include "core/engine/gang/work.h"

namespace berth::core {
namespace {

// A controller that has not replaced a pod by then never will.
constexpr Duration kLegacyLife = std::chrono::hours(1);

}  // namespace

void Departures::Note(Pod& pod, const api::Pod* next) {
  const auto leaving = [](const api::Pod& object) { return object.meta.deleted || object.finished(); };
  if (leaving(pod.object) || (next != nullptr && !leaving(*next))) return;
  if (pod.evicted) return NoteEviction(pod);
  if (pod.gang == nullptr || !pod.Has(State::kBound)) return;
  GangInfo& gang = GangInfo::Of(*pod.gang);
  const Node& node = *pod.assignment->node;
  if (next != nullptr && next->finished() && !next->meta.deleted) {
    const bool failed = next->phase == api::Pod::Phase::kFailed;
    if (pod.accelerators() > 0 && !failed) cache_.failing_nodes().Acquit(node);
    if (!failed) return;
    // The members that fail after the first one fail because of it.
    if (pod.accelerators() > 0 && gang.whole() && !RejectedByKubelet(*next)) {
      cache_.failing_nodes().Strike(node, pod.started, gang.user);
    }
  }
  Seat seat = Seat::Of(pod);

  if (gang.key.source == workload::GangKey::Source::kLonePod) {
    if (!HasFailed(ledger_, seat)) return;
    Bequeath(gang, pod);
  }
  gang.loss.vacated.push_back(std::move(seat));
}

void Departures::NoteEviction(const Pod& pod) {
  GangInfo* gang = cache_.gangs().Find(pod.membership.gang);
  if (gang == nullptr || std::exchange(gang->loss.evicted_at, pod.evicted->at) == pod.evicted->at) return;
  Evictions& evictions = gang->evictions;
  ++evictions.all;
  evictions.rebalanced += pod.evicted->ground == Ground::kRebalance ? 1 : 0;
  evictions.yielded += pod.evicted->ground == Ground::kYield ? 1 : 0;
  evictions.moved += pod.evicted->ground == Ground::kMove ? 1 : 0;
  if (!gang->object) Bequeath(*gang, pod);
}

void Departures::Bequeath(const GangInfo& gang, const Pod& pod) {
  legacies_[WorkOf(gang.key, &pod)].push_back({.key = gang.key, .evictions = gang.evictions, .ran = gang.metered.ran});
}

void Departures::Inherit(GangInfo& gang, const Pod& pod) {
  if (legacies_.empty()) return;
  const auto entry = legacies_.find(WorkOf(gang.key, &pod));
  if (entry == legacies_.end()) return;
  std::deque<Legacy>& legacies = entry->second;
  auto legacy = std::ranges::find(legacies, gang.key, &Legacy::key);
  if (legacy == legacies.end()) legacy = legacies.begin();
  if (legacy->evictions.all > gang.evictions.all) gang.evictions = legacy->evictions;
  gang.metered.ran = std::max(gang.metered.ran, legacy->ran);
  if (legacy->key != gang.key) gang.loss.heir_of = std::make_unique<workload::GangKey>(legacy->key);
  legacies.erase(legacy);
  if (legacies.empty()) legacies_.erase(entry);
}

void Departures::Expire() {
  if (cache_.now() < next_expiry_) return;
  next_expiry_ = cache_.now() + kLegacyLife;
  for (auto& [work, legacies] : legacies_) {
    std::erase_if(legacies, [](const Legacy& each) { return each.old; });
    for (Legacy& each : legacies) each.old = true;
  }
  std::erase_if(legacies_, [](const auto& entry) { return entry.second.empty(); });
}

}  // namespace berth::core
