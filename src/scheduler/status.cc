#include "scheduler/status.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <tuple>

#include "k8s/api/encode.h"
#include "model/workload/adapters/adapter.h"
#include "model/workload/gates.h"
#include "scheduler/pod_steps.h"

namespace berth::scheduler {
namespace {

Write PatchStatus(const api::Meta& meta, std::string_view fields) {
  return {.subresource = "status",
          .body = fmt::format(R"({{"metadata":{{{}}},"status":{{{}}}}})", Guard(meta), fields),
          .last = true};
}

std::string EncodeCondition(const api::Condition& condition, Instant now) {
  return fmt::format(R"({{"type":{},"status":{},"reason":{},"message":{},"lastTransitionTime":"{}"}})",
                     api::Quote(condition.type), api::Quote(condition.status), api::Quote(condition.reason),
                     api::Quote(condition.message), FormatTime(condition.changed.value_or(now)));
}

// The reported conditions, with the times of those that have not changed, and the types that others own.
std::vector<api::Condition> MergeConditions(const std::vector<api::Condition>& present,
                                            std::vector<api::Condition> reported) {
  for (const api::Condition& old : present) {
    const auto same = std::ranges::find(reported, old.type, &api::Condition::type);
    if (same == reported.end()) {
      if (old.type != "Scheduled" && old.type != "Unschedulable") reported.push_back(old);
    } else if (same->status == old.status) {
      same->changed = old.changed;
    }
  }
  return reported;
}

bool SameProgress(const api::PodGroupStatus& a, const api::PodGroupStatus& b) {
  return std::tie(a.phase, a.running, a.succeeded, a.failed) == std::tie(b.phase, b.running, b.succeeded, b.failed);
}

std::string EncodeProgress(const api::PodGroupStatus& status) {
  return fmt::format(R"("phase":{},"running":{},"succeeded":{},"failed":{})", api::Quote(status.phase), status.running,
                     status.succeeded, status.failed);
}

// Keeps `text` in an annotation of the queue, with an event whenever it changes.
std::optional<StatusChange> NoteChangeOf(const api::Queue& queue, std::string_view key, std::string_view reason,
                                         std::string_view text) {
  const std::string* present = Find(queue.meta.annotations, key);
  if (present == nullptr ? text.empty() : *present == text) return std::nullopt;
  StatusChange change{.write = Annotate(queue.meta.uid, key, text),
                      .message_only = present != nullptr && !text.empty()};
  if (!text.empty()) {
    change.event = Event{.type = {.api_version = "scheduling.volcano.sh/v1beta1", .kind = "Queue"},
                         .about = queue.meta.ref(),
                         .warning = true,
                         .reason = reason,
                         .message = std::string(text)};
  }
  return change;
}

}  // namespace

std::optional<StatusChange> ChangeOf(const api::Pod& pod, const api::Condition& wait, Instant now) {
  // It has its quota, and an autoscaler may now add nodes for it.
  if (wait.reason == "Unschedulable" && workload::HasOnlyQueueGate(pod)) {
    return StatusChange{.write = LiftQueueGate(pod), .preliminary = true};
  }
  api::Condition wanted{.type = "PodScheduled", .status = "False", .reason = wait.reason, .message = wait.message};
  const bool was_waiting = pod.scheduled && pod.scheduled->status == "False";
  const bool same_reason = was_waiting && pod.scheduled->reason == wait.reason;
  if (same_reason && pod.scheduled->message == wait.message) return std::nullopt;
  if (was_waiting) wanted.changed = pod.scheduled->changed;

  Write write = PatchStatus(pod.meta, fmt::format(R"("conditions":[{}])", EncodeCondition(wanted, now)));
  write.content_type = kube::kStrategicMergePatch;
  return StatusChange{
      .write = std::move(write),
      .message_only = same_reason,
      .event = Event{.about = pod.meta.ref(), .warning = true, .reason = "FailedScheduling", .message = wait.message}};
}

std::optional<StatusChange> ChangeOf(const api::PodGroup& group, const api::PodGroupStatus& reported, Instant now) {
  const api::PodGroupStatus status = group.foreign() ? workload::TranslateStatus(group, reported) : reported;
  const std::vector<api::Condition>& present = group.status.conditions;
  const std::vector<api::Condition> wanted = MergeConditions(present, status.conditions);
  const auto same_gist = [](const api::Condition& a, const api::Condition& b) {
    return std::tie(a.type, a.status, a.reason) == std::tie(b.type, b.status, b.reason);
  };
  const bool same_progress = status.phase.empty() || SameProgress(group.status, status);
  if (same_progress && std::ranges::is_permutation(present, wanted)) return std::nullopt;

  std::vector<std::string> conditions;
  conditions.reserve(wanted.size());
  for (const api::Condition& condition : wanted) conditions.push_back(EncodeCondition(condition, now));
  std::vector<std::string> fields;
  if (!status.phase.empty()) fields.push_back(EncodeProgress(status));
  if (!group.foreign() || !conditions.empty())
    fields.push_back(fmt::format(R"("conditions":[{}])", fmt::join(conditions, ",")));
  return StatusChange{.write = PatchStatus(group.meta, fmt::format("{}", fmt::join(fields, ","))),
                      .message_only = same_progress && std::ranges::is_permutation(present, wanted, same_gist)};
}

std::optional<StatusChange> ChangeOf(const api::Queue& queue, const api::QueueStatus& status) {
  if (queue.status == status) return std::nullopt;
  // Opening and closing is for people to do. A report that disagrees is from before they did.
  if (queue.status.state.starts_with("Clos") != status.state.starts_with("Clos")) return std::nullopt;
  std::vector<std::string> allocated;
  for (const auto& [key, amount] : status.allocated) {
    allocated.push_back(fmt::format(R"({}:"{}")", api::Quote(key), amount.ToString()));
  }
  for (const auto& [key, amount] : queue.status.allocated) {
    if (!status.allocated.contains(key)) allocated.push_back(api::Quote(key) + ":null");
  }
  const std::string fields =
      fmt::format(R"("state":{},"pending":{},"inqueue":{},"running":{},"unknown":{},"completed":{},"allocated":{{{}}})",
                  api::Quote(status.state), status.pending, status.inqueue, status.running, status.unknown,
                  status.completed, fmt::join(allocated, ","));
  return StatusChange{.write = PatchStatus(queue.meta, fields)};
}

std::optional<StatusChange> ChangeOf(const api::HyperNode& hypernode, const api::HyperNodeStatus& status, Instant now) {
  if (hypernode.status == status) return std::nullopt;
  std::string fields = fmt::format(R"("nodeCount":{})", status.node_count.value_or(0));
  if (hypernode.status.problem == status.problem) return StatusChange{.write = PatchStatus(hypernode.meta, fields)};
  const bool valid = status.problem.empty();
  const api::Condition condition{.type = "Valid",
                                 .status = valid ? "True" : "False",
                                 .reason = valid ? "Valid" : "InvalidHyperNode",
                                 .message = status.problem};
  fields += fmt::format(R"(,"conditions":[{}])", EncodeCondition(condition, now));
  StatusChange change{.write = PatchStatus(hypernode.meta, fields)};
  if (!valid) {
    change.event = Event{.type = {.api_version = "topology.volcano.sh/v1alpha1", .kind = "HyperNode"},
                         .about = hypernode.meta.ref(),
                         .warning = true,
                         .reason = "InvalidHyperNode",
                         .message = status.problem};
  }
  return change;
}

std::optional<StatusChange> ChangeOf(const api::Reservation& reservation, const api::ReservationStatus& status,
                                     Instant now) {
  const api::ReservationStatus& present = reservation.status;
  std::vector<api::Condition> kept = present.conditions;
  // One that has ended is neither ready nor in conflict.
  if (status.conditions.empty()) {
    std::erase_if(kept, [](const api::Condition& each) { return each.type == "Ready" || each.type == "Conflict"; });
  }
  const std::vector<api::Condition> wanted = MergeConditions(kept, status.conditions);
  if (present.phase == status.phase && present.nodes == status.nodes &&
      std::ranges::is_permutation(present.conditions, wanted)) {
    return std::nullopt;
  }
  std::vector<std::string> nodes;
  nodes.reserve(status.nodes.size());
  for (const std::string& node : status.nodes) nodes.push_back(api::Quote(node));
  std::vector<std::string> conditions;
  conditions.reserve(wanted.size());
  for (const api::Condition& condition : wanted) conditions.push_back(EncodeCondition(condition, now));
  StatusChange change{.write =
                          PatchStatus(reservation.meta, fmt::format(R"("phase":{},"nodes":[{}],"conditions":[{}])",
                                                                    api::Quote(status.phase), fmt::join(nodes, ","),
                                                                    fmt::join(conditions, ",")))};
  const auto conflicts = [](const api::Condition& each) { return each.type == "Conflict" && each.status == "True"; };
  const auto conflict = std::ranges::find_if(wanted, conflicts);
  if (conflict != wanted.end() && std::ranges::none_of(present.conditions, conflicts)) {
    change.event = Event{.type = api::kReservationType,
                         .about = reservation.meta.ref(),
                         .warning = true,
                         .reason = "ReservationConflict",
                         .message = conflict->message};
  }
  return change;
}

std::optional<StatusChange> ProblemChangeOf(const api::Queue& queue, std::string_view problem) {
  return NoteChangeOf(queue, kProblemAnnotation, "InvalidQueue", problem);
}

std::optional<StatusChange> WarningChangeOf(const api::Queue& queue, std::string_view warning) {
  return NoteChangeOf(queue, kWarningAnnotation, "UnknownResource", warning);
}

}  // namespace berth::scheduler
