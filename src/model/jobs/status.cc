#include "model/jobs/status.h"

#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "k8s/api/decode.h"
#include "model/jobs/documents.h"
#include "model/jobs/names.h"

namespace berth::jobs {
namespace {

constexpr std::array<std::string_view, 11> kPhaseNames = {
    "",           "Pending",   "Running",     "Restarting", "Aborting", "Aborted",
    "Completing", "Completed", "Terminating", "Terminated", "Failed"};

// Volcano's own schema keeps any key of controlledResources, so there the record changes in one write with the phase
// and the retry count. An annotation could not.
constexpr const char* kRecordKey = "berth.dev/record";

constexpr std::pair<const char*, int32_t Counts::*> kCountFields[] = {
    {"pending", &Counts::pending}, {"running", &Counts::running},         {"succeeded", &Counts::succeeded},
    {"failed", &Counts::failed},   {"terminating", &Counts::terminating}, {"unknown", &Counts::unknown}};

Phase ReadPhase(api::Json json) { return Named<Phase>(kPhaseNames, json.View()).value_or(Phase::kNone); }

// Like Volcano, it leaves out what is empty or zero.
Tree TreeOf(const Status& status) {
  Tree tree = Tree::object();
  if (status.phase == Phase::kNone) return tree;
  tree["state"] = {{"phase", NameOf(status.phase)}, {"lastTransitionTime", FormatTime(status.changed)}};
  if (!status.reason.empty()) tree["state"]["reason"] = status.reason;
  if (!status.message.empty()) tree["state"]["message"] = status.message;
  const auto put = [&](const char* field, int32_t count) {
    if (count != 0) tree[field] = count;
  };
  put("minAvailable", status.min_available);
  put("version", status.version);
  put("retryCount", status.retry_count);
  for (const auto& [field, count] : kCountFields) put(field, status.counts.*count);
  for (const auto& [task, phases] : status.task_counts) {
    for (const auto& [phase, count] : phases) tree["taskStatusCount"][task]["phase"][phase] = count;
  }
  if (!status.running_duration.empty()) tree["runningDuration"] = status.running_duration;
  for (const auto& [phase, at] : status.conditions) {
    tree["conditions"].push_back({{"status", NameOf(phase)}, {"lastTransitionTime", FormatTime(at)}});
  }
  for (const auto& [key, value] : status.resources) tree["controlledResources"][key] = value;
  if (status.record) tree["controlledResources"][kRecordKey] = EncodeRecord(*status.record);
  return tree;
}

}  // namespace

std::string_view NameOf(Phase phase) { return kPhaseNames.at(std::to_underlying(phase)); }

bool IsFinal(Phase phase) {
  return phase == Phase::kCompleted || phase == Phase::kTerminated || phase == Phase::kFailed;
}

bool IsActive(Phase phase) { return phase <= Phase::kRestarting; }

Status ReadStatus(api::Json json) {
  const api::Json state = json["state"];
  Status status{.phase = ReadPhase(state["phase"]),
                .reason = state["reason"].String(),
                .message = state["message"].String(),
                .changed = state["lastTransitionTime"].Time().value_or(Instant()),
                .min_available = api::DecodeInt32(json["minAvailable"]),
                .version = api::DecodeInt32(json["version"]),
                .retry_count = api::DecodeInt32(json["retryCount"]),
                .running_duration = json["runningDuration"].String(),
                .resources = api::DecodeLabels(json["controlledResources"])};
  for (const auto& [field, count] : kCountFields) status.counts.*count = api::DecodeInt32(json[field]);
  json["taskStatusCount"].ForEachField([&](std::string_view task, api::Json counts) {
    counts["phase"].ForEachField([&](std::string_view phase, api::Json count) {
      status.task_counts[std::string(task)].emplace(phase, api::DecodeInt32(count));
    });
  });
  for (const api::Json& each : json["conditions"].Items()) {
    status.conditions.push_back(
        {.phase = ReadPhase(each["status"]), .at = each["lastTransitionTime"].Time().value_or(Instant())});
  }
  if (const auto entry = status.resources.extract(kRecordKey)) status.record = DecodeRecord(entry.mapped());
  return status;
}

std::string StatusPatch(const Status& from, const Status& to) { return TextOf(MergePatch(TreeOf(from), TreeOf(to))); }

}  // namespace berth::jobs
