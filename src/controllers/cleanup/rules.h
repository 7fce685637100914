#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "k8s/api/meta.h"

// Which annotations switch clean-up on and off.
namespace berth::cleanup {

enum class Cause : uint8_t { kFinished, kIdle, kGpusIdle };

struct CauseWords {
  // In metrics.
  std::string_view name;
  // The annotation that sets the limit, and the one in which berth keeps the clock.
  std::string_view limit_key;
  std::string_view clock_key;
  // Followed by "since TIME".
  std::string_view phrase;
};

const CauseWords& WordsOf(Cause cause);

inline constexpr std::string_view kModeKey = "berth.dev/cleanup";

// An object whose annotations apply to a workload: itself, what it owns or is owned by, its namespace or a queue.
struct Scope {
  // "Namespace ml".
  std::string name;
  api::Labels annotations;
};

Scope ScopeOf(std::string_view kind, const api::Meta& meta);

struct Rule {
  Duration limit{};
  bool dry_run = false;
};

// The nearest scope that sets a limit decides it, and `scopes` has the nearest first. Any of them can opt out, or ask
// for a dry run. Nothing if clean-up is off. A value that cannot be read is an error, and so ends nothing.
Result<std::optional<Rule>> RuleFor(Cause cause, const std::vector<Scope>& scopes);

}  // namespace berth::cleanup
