#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/cpu_set.h"
#include "base/result.h"
#include "model/machine/machine.h"
#include "model/tuning/profile.h"

namespace berth::tuning {

// A machine, with what only a running one can tell.
struct Hardware {
  machine::Machine machine;
  // Present, but switched off. Counting them keeps a rendering the same after it has been applied.
  CpuSet offline;
  // Of an Intel CPU: "skylake". It may be empty. Absent for a machine that is only described.
  std::optional<std::string> pmu_name;
  // What it takes to leave the first idle state.
  std::optional<int64_t> c1_latency_us;
  // Those that its frequency driver has.
  std::vector<std::string> governors;

  [[nodiscard]] CpuSet Cpus() const;
};

enum class Platform : uint8_t { kIntel, kAmd, kArm, kOther };

Platform PlatformOf(const machine::Machine& machine);
CpuSet SetOf(const std::vector<int>& cpus);

// Refuses a profile that asks for what the machine lacks. Otherwise, returns warnings about a poor use of it. Each
// text is "PerformanceProfile name: field: cause".
Result<std::vector<std::string>> CheckFit(const Profile& profile, const Hardware& hardware);

}  // namespace berth::tuning
