#include "core/engine/actions/warnings.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "model/workload/annotations.h"
#include "model/workload/sharing.h"
#include "model/workload/standing.h"

namespace berth::core {

void Warnings::Warn(Pod& pod, const std::string& cause, std::optional<Duration> delay) {
  if (!delay) delay = context_.policy.max_reclaim_delay.value_or(Duration());
  // Annotations keep whole seconds, and a restart must not bring it forward.
  const Instant due =
      delay == Duration() ? context_.now : std::chrono::ceil<std::chrono::seconds>(context_.now + *delay);
  pod.warning = std::make_unique<Pod::Warning>(due);
  pod.warning->checkpoint = workload::Setting(pod.object.meta, workload::kCheckpointedAt);
  if (due <= context_.now) return;
  const api::Ref ref = pod.object.meta.ref();
  context_.effects.annotations.push_back(
      {.on = {.ref = ref}, .key = std::string(workload::kEvictAt), .value = FormatTime(due)});
  context_.effects.notices.push_back(
      {.pod = ref,
       .reason = "EvictionDue",
       .message = fmt::format("This pod will be evicted at {}: {}", FormatTime(due), cause)});
}

void Warnings::WarnUnlessDue(Pod& pod, const std::string& cause, std::optional<Duration> delay) {
  const Instant due = context_.now + delay.value_or(context_.policy.max_reclaim_delay.value_or(Duration()));
  if (!pod.warning || pod.warning->due > std::chrono::ceil<std::chrono::seconds>(due)) Warn(pod, cause, delay);
}

void Warnings::Withdraw(Pod& pod) {
  if (!pod.warning) return;
  pod.warning.reset();
  const api::Ref ref = pod.object.meta.ref();
  context_.effects.annotations.push_back({.on = {.ref = ref}, .key = std::string(workload::kEvictAt)});
  context_.effects.notices.push_back(
      {.pod = ref, .reason = "EvictionCancelled", .message = "This pod no longer has to go"});
}

void Warnings::SetAsk(GangInfo& gang, Amounts ask) {
  Claimant& claimant = gang.claimant;
  if (!claimant.ask.empty()) awaited_[claimant.queue].Subtract(claimant.ask);
  claimant.ask = std::move(ask);
  claimant.queue = gang.queue->id;
  if (!claimant.ask.empty()) awaited_[claimant.queue].Add(claimant.ask);
}

Quantity Warnings::AwaitedBeside(const GangInfo& gang, ResourceId key) const {
  const Totals* awaited = Find(awaited_, gang.queue->id);
  return awaited != nullptr ? (*awaited)[key] - workload::AmountOf(gang.claimant.ask, key) : Quantity();
}

Instant Warnings::WarnFor(GangInfo& gang, const RoomPlan& plan, const EvictionPlan& evictions) {
  const auto claimant = std::make_shared<const workload::GangKey>(gang.key);
  std::vector<api::Ref> warned;
  Instant last;
  for (size_t i = 0; i < plan.victims.size(); ++i) {
    if (plan.victims[i].protection <= Protection::kSlowToStop) continue;
    Pod& pod = *plan.victims[i].pod;
    WarnUnlessDue(pod, evictions.evictions[i].message);
    pod.warning->for_gang = claimant;
    last = std::max(last, pod.warning->due);
    warned.push_back(pod.object.meta.ref());
  }
  for (const api::Ref& ref : std::exchange(gang.claimant.warned, std::move(warned))) {
    Pod* pod = context_.cache.pods().Find(ref);
    if (pod != nullptr && pod->warning && pod->warning->for_gang && pod->warning->for_gang != claimant &&
        *pod->warning->for_gang == gang.key)
      Withdraw(*pod);
  }
  Amounts ask;
  for (const Unit& unit : plan.units) {
    for (const Pod* pod : unit) workload::AddTo(ask, pod->shape->key.nominal);
  }
  SetAsk(gang, std::move(ask));
  return last;
}

void Warnings::WithdrawFor(GangInfo& gang) {
  if (gang.claimant.warned.empty()) return;
  SetAsk(gang, {});
  // Another gang may need them yet, and would have to begin the wait again.
  for (const api::Ref& ref : std::exchange(gang.claimant.warned, {})) {
    Pod* pod = context_.cache.pods().Find(ref);
    if (pod == nullptr || !pod->warning) continue;
    pod->warning->for_gang.reset();
    unclaimed_.insert(ref);
    if (!pod->evicted) context_.cache.changes().victims = context_.cache.changes().any = true;
  }
  context_.cache.gangs().Touch(gang);
}

}  // namespace berth::core
