#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "kube/config.h"

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's own name.
class App;
}

namespace berth::cli {

// The flags of every command that talks to a cluster. They mean what kubectl's do.
struct KubeFlags {
  std::string kubeconfig;
  std::string context;
  std::string ns;
  std::string as_user;
  std::vector<std::string> as_groups;

  // Adds --kubeconfig, --context, --as and --as-group. This struct must outlive the parsing.
  void AddTo(CLI::App& command);
  // Adds -n, --namespace, for the commands to which it means something.
  void AddNamespaceTo(CLI::App& command);

  [[nodiscard]] Result<kube::Config> Load() const;
};

}  // namespace berth::cli
