#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/string_map.h"
#include "base/time.h"
#include "model/jobs/job.h"

namespace berth::jobs {

// What has become of one replica since it was last restarted.
enum class Fate : uint8_t { kUnmade, kMade, kSucceeded, kFailed };

// The pods that a restart gives up.
struct Scope {
  // Empty for all tasks.
  std::string task;
  int32_t first = 0;
  int32_t last = INT32_MAX;
  bool spares_succeeded = false;
  // The restart is no failure: it costs no retry, and the Job keeps its PodGroup and so its place in line.
  bool excused = false;

  [[nodiscard]] bool Covers(std::string_view name, int32_t index) const {
    return task.empty() || (task == name && first <= index && index <= last);
  }
  bool operator==(const Scope&) const = default;
};

// An event that a policy answers.
struct Trigger {
  Event event = Event::kAny;
  // Empty for an event of the whole Job.
  std::string task;
  int32_t index = 0;
  int32_t exit_code = 0;
  Action action = Action::kSyncJob;
  Instant due;
  // It is an interruption, or follows from one.
  bool excused = false;

  bool operator==(const Trigger&) const = default;
};

// What berth must remember of a Job, because its pods and Volcano's fields do not say it.
struct Record {
  // The status.version that this belongs to. If that differs, Volcano has restarted the Job since.
  int32_t version = 0;
  // Of the spec that was last acted on.
  int64_t generation = 0;
  // The generation for which the plugins' objects and the volume claims were made, or zero.
  int64_t provisioned = 0;
  // The uid of the last Command that was obeyed.
  std::string command;
  // By task and index, without the unmade ones at the end.
  StringMap<std::vector<Fate>> fates;
  std::vector<Scope> restarting;
  // Those that wait for their policy's timeout.
  std::vector<Trigger> delayed;
  // When a pod was last interrupted, until the minimum runs again.
  std::optional<Instant> interrupted;

  [[nodiscard]] std::span<const Fate> FatesOf(std::string_view task) const;
  bool operator==(const Record&) const = default;
};

inline Fate FateAt(std::span<const Fate> fates, size_t index) {
  return index < fates.size() ? fates[index] : Fate::kUnmade;
}

std::string EncodeRecord(const Record& record);
// Nothing if the text is damaged, or in a later format.
std::optional<Record> DecodeRecord(std::string_view text);

}  // namespace berth::jobs
