#include "scheduler/rival.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"

namespace berth::scheduler {
namespace {

// How far Volcano's clock may be behind ours, for a Lease that has not yet been seen to change.
constexpr Duration kClockSkew = std::chrono::seconds(10);

std::string LeaseSign(const VolcanoPart& part) {
  return fmt::format("Lease {}/{} is being renewed", kVolcanoNamespace, part.lease);
}

std::string PodSign(const api::Meta& pod) { return fmt::format("pod {} is running", pod.key()); }

bool RunsPart(const api::Pod& pod, const VolcanoPart& part) {
  const std::string* app = Find(pod.meta.labels, "app");
  // A label alone would let any tenant switch berth off.
  return app != nullptr && *app == part.app &&
         (pod.meta.ns == kVolcanoNamespace || pod.meta.ns == "kube-system" ||
          pod.spec.priority_class == "system-cluster-critical");
}

}  // namespace

Rival::Rival(kube::Loop& loop, kube::Transport& transport, const VolcanoPart& part, std::function<void()> changed)
    : loop_(loop),
      part_(part),
      changed_(std::move(changed)),
      lease_watcher_(
          loop, transport, {.api_version = "coordination.k8s.io/v1", .plural = "leases"},
          {.ns = std::string(kVolcanoNamespace), .field_selector = fmt::format("metadata.name={}", part.lease)},
          {.put = [this](api::Json lease) { PutLease(lease); },
           .erase = [this](const api::Ref&) { Withdraw(LeaseSign(part_)); },
           .synced = changed_,
           .unavailable =
               [this](kube::Unavailable, const std::string& message) {
                 LogError(fmt::format("{} until berth may look for Volcano's Lease: {}", part_.without, message));
               }}) {}

void Rival::Put(const api::Object& object) {
  const auto* pod = std::get_if<api::Pod>(&object);
  if (pod == nullptr) return;
  if (pod->phase != api::Pod::Phase::kRunning || !RunsPart(*pod, part_)) return Erase(object);
  // A pod on a dead node stays terminating for ever.
  Note(PodSign(pod->meta), pod->meta.deleted ? std::optional(*pod->meta.deleted - loop_.Now()) : std::nullopt);
}

void Rival::Erase(const api::Object& object) {
  if (!signs_.empty() && std::holds_alternative<api::Pod>(object)) Withdraw(PodSign(api::MetaOf(object)));
}

std::string Rival::evidence() const { return signs_.empty() ? "" : signs_.begin()->first; }

void Rival::PutLease(api::Json lease) {
  const api::Json spec = lease["spec"];
  const std::optional<Instant> before = std::exchange(renewed_, spec["renewTime"].Time());
  if (spec["holderIdentity"].View().empty() || !renewed_) return Withdraw(LeaseSign(part_));
  const Duration span = std::chrono::seconds(spec["leaseDurationSeconds"].Int(15));
  const bool seen_renewed = before && *renewed_ > *before;
  Note(LeaseSign(part_), seen_renewed ? span : std::min(span, *renewed_ + span + kClockSkew - loop_.Now()));
}

void Rival::Note(const std::string& sign, std::optional<Duration> span) {
  if (span && *span <= Duration::zero()) return Withdraw(sign);
  signs_[sign] = span ? loop_.After(*span, [this, sign] { Withdraw(std::string(sign)); }) : kube::Handle();
  changed_();
}

void Rival::Withdraw(const std::string& sign) {
  if (signs_.erase(sign) > 0) changed_();
}

}  // namespace berth::scheduler
