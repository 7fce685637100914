#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "core/engine/policy.h"
#include "scheduler/inputs/config.h"
#include "tools/cli/simulate_options.h"

namespace berth::cli {

// One of the runs that `berth simulate` puts side by side.
struct Variant {
  std::string name;
  // With the files that this run reads.
  SimulateOptions options;
  // Each is laid over the one before.
  std::vector<scheduler::Config> configs;
  // Static partitions.
  bool partitioned = false;

  [[nodiscard]] core::Policy PolicyOver(core::Policy defaults) const;
};

// What --policy and --compare take.
std::vector<std::string> PolicyNames();

// The run that the options ask for, and then one for each --compare.
Result<std::vector<Variant>> VariantsOf(const SimulateOptions& options);

}  // namespace berth::cli
