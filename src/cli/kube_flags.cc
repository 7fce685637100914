#include "cli/kube_flags.h"

#include <CLI/CLI.hpp>

namespace berth::cli {

void KubeFlags::AddTo(CLI::App& command) {
  command.add_option("--kubeconfig", kubeconfig, "Default: $KUBECONFIG, ~/.kube/config, or the pod's service account")
      ->type_name("FILE");
  command.add_option("--context", context, "The kubeconfig context to use")->type_name("NAME");
  command.add_option("--as", as_user, "A user to impersonate")->type_name("USER");
  command.add_option("--as-group", as_groups, "A group to impersonate; may be repeated")
      ->type_name("GROUP")
      ->allow_extra_args(false);
}

void KubeFlags::AddNamespaceTo(CLI::App& command) {
  command.add_option("-n,--namespace", ns, "Default: the context's namespace")->type_name("NAME");
}

Result<kube::Config> KubeFlags::Load() const {
  return kube::LoadConfig(
      {.kubeconfig = kubeconfig, .context = context, .ns = ns, .impersonate = {.user = as_user, .groups = as_groups}});
}

}  // namespace berth::cli
