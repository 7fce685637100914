#pragma once

#include <string>
#include <vector>

#include "tools/cmdline/kube_flags.h"
#include "tools/why/snapshot.h"

namespace berth::cli {

// Where a command that runs the engine gets its cluster: from files, from an API server, or the first on top of the
// second.
struct ClusterInput {
  cmdline::KubeFlags kube;
  // Files, folders and "-".
  std::vector<std::string> files;
  // Empty for the configuration that the cluster's scheduler has published, or else the defaults.
  std::string config;

  // Adds all but -f, whose meaning differs.
  void AddTo(cmdline::Command command);
  // Prints the warnings.
  [[nodiscard]] Result<inspect::Snapshot> Load(bool live) const;
};

}  // namespace berth::cli
