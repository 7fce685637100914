#include "model/jobs/pod_state.h"

#include <fmt/core.h>

#include <array>
#include <chrono>
#include <utility>
#include <vector>

#include "k8s/api/decode.h"
#include "model/jobs/names.h"
#include "model/workload/annotations.h"
#include "model/workload/sharing.h"
#include "model/workload/standing.h"

namespace berth::jobs {
namespace {

constexpr std::array<std::string_view, 5> kPodPhaseNames = {"Pending", "Running", "Succeeded", "Failed", "Unknown"};

// Most finalizers are removed within a moment.
constexpr Duration kFinalizerPatience = std::chrono::seconds(5);

bool EndedAfter(const std::vector<api::Json>& containers, Instant time) {
  for (const api::Json& container : containers) {
    if (container["state"]["terminated"]["finishedAt"].Time() >= time) return true;
  }
  return false;
}

void ReadContainers(api::Json status, PodState& state) {
  state.ready = state.phase == PodPhase::kRunning;
  for (const api::Json& container : status["initContainerStatuses"].Items()) {
    state.restarts += api::DecodeCount(container["restartCount"]);
  }
  for (const api::Json& container : status["containerStatuses"].Items()) {
    state.restarts += api::DecodeCount(container["restartCount"]);
    state.ready = state.ready && container["ready"].Bool();
  }
  for (const api::Json& condition : status["conditions"].Items()) {
    if (condition["type"].View() == "Ready") state.ready = state.ready && condition["status"].View() == "True";
  }
}

PodState ReadAfresh(api::Json pod) {
  const api::Json meta = pod["metadata"];
  const api::Json status = pod["status"];
  const std::optional<Instant> grace_end = meta["deletionTimestamp"].Time();
  PodState state{.uid = meta["uid"].String(),
                 .version = workload::ReadInt(meta["annotations"][kJobVersionKey].View()).value_or(0),
                 .created = meta["creationTimestamp"].Time().value_or(Instant()),
                 .phase = Named<PodPhase>(kPodPhaseNames, status["phase"].View()).value_or(PodPhase::kPending),
                 .presence = grace_end ? Presence::kTerminating : Presence::kPresent,
                 .unsettled = !grace_end,
                 .interruption = InterruptionIn(status),
                 .node = pod["spec"]["nodeName"].String()};
  const auto grace = std::chrono::seconds(api::DecodeCount(meta["deletionGracePeriodSeconds"]));
  state.needs_deleting = grace_end && grace == Duration::zero() && !meta["finalizers"];
  if (grace_end && grace > Duration::zero()) {
    state.grace_end = grace_end;
    if (pod["spec"]["volumes"]) state.volumes = api::DecodePod(pod, {}).spec.volumes;
  }
  if (const std::vector<api::Json> finalizers = meta["finalizers"].Items(); grace_end && !finalizers.empty()) {
    state.finalizer = finalizers.front().String();
    state.stuck_from = *grace_end + kFinalizerPatience;
  }
  if (const api::Json due = meta["annotations"][workload::kEvictAt]) {
    if (const Result<Instant> time = ParseTime(due.View())) state.evict_at = *time;
    state.asks_for_notice = meta["annotations"][workload::kEvictionNotice] || meta["labels"][workload::kEvictionNotice];
  }
  ReadContainers(status, state);
  const std::vector<api::Json> containers = status["containerStatuses"].Items();
  if (!containers.empty()) state.exit_code = api::DecodeInt32(containers.front()["state"]["terminated"]["exitCode"]);
  if (grace_end && EndedAfter(containers, *grace_end - grace)) state.phase = PodPhase::kRunning;
  if (state.present() && state.phase == PodPhase::kFailed && state.interruption != Interruption::kNone) {
    state.phase = PodPhase::kRunning;
    state.presence = Presence::kTerminating;
    state.needs_deleting = state.failed_in_place = true;
  }
  return state;
}

}  // namespace

std::string_view NameOf(PodPhase phase) { return kPodPhaseNames.at(std::to_underlying(phase)); }

PodState ReadPodState(api::Json pod, const PodState* before) {
  PodState state = ReadAfresh(pod);
  if (before == nullptr || before->uid != state.uid) return state;
  if (before->present() && state.present()) return state;
  if (before->present() && state.failed_in_place) return before->finished() ? *before : state;
  // It may have finished and then been deleted while the watch was broken.
  PodState leaving = before->present() && !before->finished() && state.finished() ? state : *before;
  leaving.presence = before->present() ? Presence::kTerminating : before->presence;
  leaving.unsettled = before->unsettled;
  leaving.needs_deleting = before->needs_deleting;
  // A pod that had failed by itself is not excused by what came later.
  if (!before->finished() && state.interruption != Interruption::kNone) leaving.interruption = state.interruption;
  leaving.node = state.node;
  leaving.grace_end = state.grace_end;
  leaving.volumes = state.volumes;
  leaving.finalizer = state.finalizer;
  leaving.stuck_from = state.stuck_from;
  return leaving;
}

std::string DescribeStuckPod(std::string_view name, const PodState& pod) {
  return fmt::format("pod {} was deleted, and cannot be replaced until its finalizer {} is removed", name,
                     pod.finalizer);
}

void Settle(const PodStates& seen, PodStates& pods) {
  for (const auto& [name, then] : seen) {
    PodState* now = Find(pods, name);
    if (then.present() || now == nullptr || now->uid != then.uid) continue;
    now->unsettled = false;
    if (then.presence == Presence::kGone) pods.erase(name);
  }
}

}  // namespace berth::jobs
