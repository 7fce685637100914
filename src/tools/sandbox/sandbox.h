#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "base/result.h"
#include "tools/sandbox/settings.h"

// A real control plane on this machine, with simulated nodes. One supervisor process owns the sandbox's folder and is
// the parent of all its programs, none of which can outlive it.
namespace berth::sandbox {

struct Running {
  // It was up before the call, with whatever settings it had then.
  bool already = false;
  std::filesystem::path kubeconfig;
  std::filesystem::path kubectl;
};

// Starts a sandbox in the background and returns once it is ready. A start that fails leaves nothing behind. Forks, so
// the caller must have no other threads.
Result<Running> Up(const Settings& settings);

// The URL of the dashboard of the sandbox in that folder. Empty if it has no scheduler.
std::string DashboardOf(const std::filesystem::path& path);
// The kubeconfigs of its tenants, each named after its user.
std::vector<std::filesystem::path> TenantsOf(const std::filesystem::path& path);

enum class Found : uint8_t { kNothing, kLeftovers, kRunning };

// Stops the sandbox in that folder and removes its files. Says what there was.
Result<Found> Down(const std::filesystem::path& path);

// This user's folder for a sandbox.
Result<std::filesystem::path> DefaultFolder();

}  // namespace berth::sandbox
