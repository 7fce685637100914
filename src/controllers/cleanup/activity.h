#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/time.h"
#include "k8s/api/meta.h"

// All that the policy knows of a source of idleness.
namespace berth::cleanup {

struct Reading {
  // kUnknown is for a reading that is missing, stale or failed. It restarts the clock, as activity does.
  enum class State : uint8_t { kUnknown, kActive, kIdle };

  State state = State::kUnknown;
  // By the source's own clock, and only compared with the last reading's: a change shows work between two readings.
  // It must stay the same while nothing happens.
  std::optional<Instant> last_active;
  // Set only where the API server has a record of when it began. Otherwise the clock starts at the first idle reading.
  std::optional<Instant> idle_since;
  // Why it is not idle, for people.
  std::string detail;
};

// Tells whether one pod uses its GPUs.
class PodActivitySource {
 public:
  virtual ~PodActivitySource() = default;

  [[nodiscard]] virtual bool synced() const = 0;
  // Of its annotations, `pod` has those under berth.dev/.
  [[nodiscard]] virtual Reading Read(const api::Meta& pod, std::string_view node) const = 0;
};

}  // namespace berth::cleanup
