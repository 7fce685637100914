#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "model/tuning/hardware.h"
#include "model/tuning/profile.h"

// What a profile changes on a running system.
namespace berth::tuning {

// How a value is compared with the wanted one.
enum class Form : uint8_t {
  kText,
  kMask,
  // Any part of the mask will do.
  kWithinMask,
};

// What it means if a setting cannot be made.
enum class Need : uint8_t {
  kRequired,
  // A kernel or machine may lack it.
  kIfPresent,
  // It may be lacking, and the kernel may refuse it.
  kIfAccepted,
  // It may take a reboot, as memory for hugepages does.
  kByNextBoot,
};

// A file of the kernel's.
struct Setting {
  // With `*` for any part of a file name.
  std::string path;
  std::string value;
  Need need = Need::kIfPresent;
  Form form = Form::kText;
  // Its files come and go, and after a reboot the same name may mean something else.
  bool fleeting = false;
};

struct Service {
  std::string_view unit;
  bool enabled = false;
};

// The kernel threads whose names begin so run under SCHED_FIFO with that priority.
inline constexpr std::string_view kUrgentThreads[] = {"ksoftirqd", "rcuc", "ktimers"};
inline constexpr int kUrgentThreadPriority = 11;

// "/proc/sys/vm/swappiness" of "vm.swappiness".
std::string SysctlPath(std::string name);

// Those that berth adds to every profile with these hints, by name.
StringMap<std::string> BuiltInSysctls(const Profile& profile);
// All of them: a profile's own take the place of berth's.
StringMap<std::string> SysctlsOf(const Profile& profile);
// Each CPU's highest frequency, by path. Empty without hardwareTuning.
StringMap<std::string> FrequencyLimitsOf(const Profile& profile);

// The sysctls and everything else under /proc and /sys, in the order in which to write them. Of two for one file, the
// later counts. Without `hardware`, those that depend on it are left out.
std::vector<Setting> SettingsOf(const Profile& profile, const Hardware* hardware);

std::vector<Service> ServicesOf(const Profile& profile);

// The interfaces that get as many combined channels as there are reserved CPUs.
std::vector<std::string> InterfacesToNarrow(const Profile& profile, const machine::Machine& machine);

// The deepest idle state allowed is the last that can be left within this time.
int64_t IdleLatencyLimitUs(const Hardware* hardware);

}  // namespace berth::tuning
