#include "tools/cmdline/kube_flags.h"

namespace berth::cmdline {

void KubeFlags::AddTo(Command command) {
  command.Option("--kubeconfig", kubeconfig, "Default: $KUBECONFIG, ~/.kube/config, or the pod's service account")
      .Takes("FILE");
  command.Option("--context", context, "The kubeconfig context to use").Takes("NAME");
  command.Option("--as", as_user, "A user to impersonate").Takes("USER");
  command.Option("--as-group", as_groups, "A group to impersonate; may be repeated").Takes("GROUP").OneAtATime();
}

void KubeFlags::AddNamespaceTo(Command command) {
  command.Option("-n,--namespace", ns, "Default: the context's namespace").Takes("NAME");
}

Result<kube::Config> KubeFlags::Load() const {
  return kube::LoadConfig(
      {.kubeconfig = kubeconfig, .context = context, .ns = ns, .impersonate = {.user = as_user, .groups = as_groups}});
}

Result<kube::Client> KubeFlags::Connect() const {
  const Result<kube::Config> cluster = Load();
  return cluster ? kube::Client::Connect(*cluster) : std::unexpected(cluster.error());
}

}  // namespace berth::cmdline
