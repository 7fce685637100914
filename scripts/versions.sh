# shellcheck shell=bash
# ./dev test versions: the tests of the scheduler and its controllers, on the older control planes that berth supports.

OLDER_KUBERNETES=(1.32 1.33)
VERSION_TESTS=(admission api_versions claims cron_and_flows eviction job_plugins sandbox scheduling tenant_policies)

# The options go to pytest. If one names a test file, only that is run.
test_versions() {
  local version prefix status=0 files=("${VERSION_TESTS[@]/#/tests/e2e/test_}")
  files=("${files[@]/%/.py}")
  [[ " $*" != *" tests/"* ]] || files=()
  for version in "${OLDER_KUBERNETES[@]}"; do
    prefix=$CACHE/kubernetes-$version
    [[ -x $prefix/bin/kube-apiserver ]] || conda_install "$prefix" etcd "kubernetes-"{server,client}"=$version" ||
      die "Kubernetes $version comes from conda-forge: install micromamba, mamba or conda"
    say "Tests on $("$prefix/bin/kube-apiserver" --version)"
    KUBEBUILDER_ASSETS=$prefix/bin "$(python_with pytest)" -m pytest "${files[@]}" "$@" || status=1
  done
  return "$status"
}
