#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "k8s/client/client.h"
#include "k8s/client/config.h"
#include "tools/cmdline/command.h"

namespace berth::cmdline {

// The flags of every command that talks to a cluster. They mean what kubectl's do.
struct KubeFlags {
  std::string kubeconfig;
  std::string context;
  std::string ns;
  std::string as_user;
  std::vector<std::string> as_groups;

  // Adds --kubeconfig, --context, --as and --as-group. This struct must outlive the parsing.
  void AddTo(Command command);
  // Adds -n, --namespace, for the commands to which it means something.
  void AddNamespaceTo(Command command);

  [[nodiscard]] Result<kube::Config> Load() const;
  [[nodiscard]] Result<kube::Client> Connect() const;
};

}  // namespace berth::cmdline
