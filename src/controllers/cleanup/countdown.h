#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "controllers/cleanup/activity.h"
#include "controllers/cleanup/rules.h"

// The policy: when to warn and when to end, whatever the source of the readings.
namespace berth::cleanup {

// Kept in an annotation on the workload, in whole seconds.
struct Clock {
  Instant since;
  std::optional<Instant> last_active;
  // As announced in a warning.
  std::optional<Instant> deadline;
  // That warning was only of a dry run, and whether the dry run has had its say.
  bool dry_run = false;
  bool reported = false;

  bool operator==(const Clock&) const = default;
};

// It names the object's uid, since annotations get copied from one object to another.
std::string EncodeClock(const Clock& clock, std::string_view uid);
// Nothing for text that is damaged or is another object's.
std::optional<Clock> DecodeClock(std::string_view text, std::string_view uid);

struct Move {
  enum class Kind : uint8_t { kWait, kWarn, kEnd, kReportDryRun };

  Kind kind = Kind::kWait;
  // To be stored once the move is made.
  std::optional<Clock> clock;
  // When there is more to do if the readings stay idle.
  std::optional<Instant> next;
};

// A workload is ended only on an idle reading, after an unbroken run of them as long as the limit, and no earlier than
// a warning has said.
Move NextMove(std::optional<Clock> stored, const Reading& reading, const std::optional<Rule>& rule, Duration notice,
              Instant now);

}  // namespace berth::cleanup
