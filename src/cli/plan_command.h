#pragma once

#include <string>
#include <vector>

namespace berth::cli {

struct PlanOptions {
  // Files, folders and "-".
  std::vector<std::string> files;
  // For objects that name no namespace.
  std::string ns = "default";
  // "text" or "json".
  std::string output = "text";
  // The scheduler's configuration file. Empty for the defaults.
  std::string config;
};

// Prints what the scheduler would start, evict and leave waiting in a cluster made of those manifests.
int RunPlan(const PlanOptions& options);

}  // namespace berth::cli
