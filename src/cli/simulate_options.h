#pragma once

#include <string>
#include <vector>

namespace berth::cli {

// The flags of `berth simulate`. An empty path was not given.
struct SimulateOptions {
  std::string nodes;
  std::string pods;
  bool fill = false;
  std::string placements;

  std::string config;
  // "text" or "json".
  std::string output = "text";
};

// `berth simulate --fill`. Returns the exit status.
int RunFill(const SimulateOptions& options);

}  // namespace berth::cli
