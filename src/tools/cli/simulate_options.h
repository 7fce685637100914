#pragma once

#include <string>
#include <vector>

namespace berth::cli {

// The flags of `berth simulate`. An empty path was not given.
struct SimulateOptions {
  // One of three kinds of trace: Helios, openb, or manifests.
  std::string jobs;
  std::string quotas;
  std::string nodes;
  std::string pods;
  std::vector<std::string> files;
  std::string ns = "default";

  bool fill = false;
  double speedup = 1;
  std::string checkpoint = "30m";
  std::string startup = "0s";
  std::string faults;
  // The day of the fault trace on which the replay begins.
  double faults_from = 0;
  bool estimates = false;
  std::string config;
  std::string policy = "berth";
  // Names of policies, and files.
  std::vector<std::string> compare;

  std::string placements;
  std::string timeline;
  std::string report;
  // "text" or "json".
  std::string output = "text";
};

// `berth simulate` with --fill, and without. Both return the exit status.
int RunFill(const SimulateOptions& options);
int RunReplay(const SimulateOptions& options);

}  // namespace berth::cli
