#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "sim/invariants.h"

namespace berth::sim {
namespace {

// How long a warning may take to be stored.
constexpr Duration kWriteTime = std::chrono::seconds(1);

bool IsWithin(const Amounts& use, const Amounts& bound) {
  return std::ranges::equal(use, bound, std::ranges::less_equal());
}

std::optional<int> GraceOf(const Json& pod) {
  const Json& grace = At(pod, "metadata", "deletionGracePeriodSeconds");
  return grace.is_null() ? std::nullopt : std::optional(IntIn(grace));
}

// The scheduler marks a pod so before it deletes it past its disruption budget.
bool IsForcedOut(const Json& pod) {
  return std::ranges::any_of(At(pod, "status", "conditions"), [](const Json& condition) {
    return TextIn(At(condition, "reason")) == "PreemptionByScheduler";
  });
}

// Its gang may have had another pod on the booked node. A request can arrive late, and a pod that has saved goes early.
bool MayGoForABooking(const Scene& scene, const std::string& name) {
  constexpr Duration kLatestRequest = std::chrono::seconds(30);
  const Census::Pod& pod = scene.census.pods.at(name);
  const Instant now = scene.loop.Now();
  return std::ranges::any_of(scene.store.Keys("reservations"), [&](const std::string& key) {
    const Json& spec = At(scene.store.Get(key), "spec");
    return (pod.gang != name || TextIn(At(spec, "nodeSelector", "matchLabels", "host")) == pod.node) &&
           (pod.checkpointed || ParseTime(TextIn(At(spec, "start"))).value() <= now) &&
           now < ParseTime(TextIn(At(spec, "end"))).value() + kLatestRequest;
  });
}

}  // namespace

Referee::Referee(Scene& scene, const Plan& plan) : scene_(scene), delay_(plan.reclaim_delay) {
  scene.store.Observe([this](const std::string& key, const Json& object, Change change) {
    if (violation_ || change == Change::kDeleted || !key.starts_with("pods/")) return;
    violation_ = Inspect(std::string(fake::NameIn(key)), object);
    if (violation_) scene_.Tell("BROKEN", fmt::format("{}: {}", violation_->invariant, violation_->detail));
  });
}

void Referee::ExpectFreshView() {
  fresh_ = true;
  NotePeaks();
}

void Referee::NotePeaks() {
  for (const auto& [queue, use] : scene_.census.InUse().by_queue) {
    Amounts& peak = peaks_[queue];
    for (size_t i = 0; i < peak.size(); ++i) peak[i] = std::max(peak[i], use[i]);
  }
}

Verdict Referee::Inspect(const std::string& name, const Json& object) {
  const Census::Pod& pod = scene_.census.pods.at(name);
  Past& past = pasts_[pod.uid];
  if (fresh_) NotePeaks();
  past.warned = pod.evict_at ? std::optional(past.warned.value_or(scene_.loop.Now())) : std::nullopt;
  if (!std::exchange(past.trespassed, pod.trespasses)) past.caught = fresh_ && pod.trespasses;

  const bool room_freed = At(object, "metadata", "annotations").contains("berth.dev/room-freed-for-pods");
  if (!std::exchange(past.room_freed, room_freed) && room_freed && ++past.times_room_freed > 1 && name == kRefusedPod)
    return {{kRefusedPodsEvictOnce, "pods are evicted for it again"}};

  Verdict verdict;
  if (scene_.serving != nullptr && scene_.serving->path.contains("/binding")) {
    verdict = CheckStart(pod);
  } else if (scene_.serving != nullptr && GraceOf(object) != past.grace) {
    verdict = CheckEviction(name, object, past);
  }
  past.grace = GraceOf(object);
  return verdict;
}

Verdict Referee::CheckStart(const Census::Pod& pod) const {
  if (pod.queue == kRivalQueue) return {{kQueuesAreTheirOwners, fmt::format("pod {} is bound", pod.uid)}};
  if (!pod.born_pinned) return std::nullopt;
  Amounts pinned{};
  for (const auto& [name, other] : scene_.census.pods) {
    if (other.queue == pod.queue && other.born_pinned && other.holds_room() && !other.deleted)
      AddTo(pinned, other.ask.amounts);
  }
  const Amounts& deserved = scene_.census.queues.at(pod.queue).deserved;
  if (IsWithin(pinned, deserved)) return std::nullopt;
  return {{kPinnedPodsStartWithinShare, fmt::format("with pod {}, they hold {} of {}", pod.uid, pinned, deserved)}};
}

Verdict Referee::CheckEviction(const std::string& name, const Json& object, const Past& past) const {
  const Census::Pod& pod = scene_.census.pods.at(name);
  const kube::Request& request = *scene_.serving;
  // Nothing protects against a booking.
  if (MayGoForABooking(scene_, name)) return std::nullopt;
  // The Job controller deletes pods too, with their own grace period or with none.
  const bool cut = request.body.contains("gracePeriodSeconds") && GraceOf(object) > 0;
  const bool forced = request.method == kube::Method::kDelete && IsForcedOut(object);
  // A gang that stays short is released whatever its cool-down.
  const bool cooling = pod.gang == name && At(object, "metadata", "annotations").contains("volcano.sh/cooldown-time");
  const bool shielded = pod.born_pinned || (fresh_ && (pod.pinned || cooling));
  const bool overridden = !past.grace && (forced || (shielded && request.path.contains("/eviction")));
  if (!overridden && !cut) return std::nullopt;
  ++scene_.tally[overridden ? "protections overridden" : "grace periods cut"];
  if (!delay_) return {{kWarningsAreKept, fmt::format("pod {} is overridden, with maxReclaimDelay: never", pod.uid)}};
  if (Verdict verdict = overridden ? CheckWarning(pod, past) : std::nullopt) return verdict;

  const Amounts* peak = Find(peaks_, pod.queue);
  const Amounts& deserved = scene_.census.queues.at(pod.queue).deserved;
  if (peak == nullptr || pod.trespasses || !IsWithin(*peak, deserved)) return std::nullopt;
  return {{kProtectionHoldsWithinShare,
           fmt::format("pod {} is overridden, and its queue has used {} of {} at most", pod.uid, *peak, deserved)}};
}

// While faults last, a warning may fail to be stored.
Verdict Referee::CheckWarning(const Census::Pod& pod, const Past& past) const {
  const Instant now = scene_.loop.Now();
  if (pod.wants_notice && pod.checkpointed) return std::nullopt;
  if (pod.evict_at > now) return {{kWarningsAreKept, fmt::format("pod {} goes before its evict-at", pod.uid)}};
  if (!fresh_ || past.warned.value_or(now) + delay_.value_or(Duration()) <= now + kWriteTime) return std::nullopt;
  return {{kWarningsAreKept,
           fmt::format("pod {} was warned for {}", pod.uid, FormatDuration(now - past.warned.value_or(now)))}};
}

Verdict Referee::CheckAtRest() const {
  for (const auto& [name, pod] : scene_.census.pods) {
    if (!pod.holds_room() || pod.deleted) continue;
    if (pod.evict_at) return {{kWarningsEnd, fmt::format("pod {} is due at {}", name, FormatTime(*pod.evict_at))}};
    if (delay_ && pasts_.at(pod.uid).caught) return {{kCeilingsAreRestored, fmt::format("pod {} stays", name)}};
  }
  for (const std::string& key : scene_.store.Keys("podgroups")) {
    if (key.starts_with("podgroups/podless") && TextIn(At(scene_.store.Get(key), "status", "phase")) == "Inqueue")
      return {{kHoldsEnd, key + " stays admitted"}};
  }
  return std::nullopt;
}

}  // namespace berth::sim
