# shellcheck shell=bash
# ./dev test node: the tests with a real kubelet and containerd.

NODE_PACKAGES=(busybox-static containernetworking-plugins iproute2 runc)
# The test harness looks here too.
CONTAINERD_PREFIX="$CACHE/containerd"
FRAMEWORKS_PREFIX="$CACHE/frameworks"
FRAMEWORKS=(python=3.11 'pytorch=2.10.*=cpu_generic*' ray-default=2.54 openmpi=5 mpi4py openssh coredns)

# Before 1.7, containerd starts a container without its CDI devices, and says nothing.
have_containerd() {
  local version
  version=$(PATH="$CONTAINERD_PREFIX/usr/bin:$PATH" containerd --version 2>/dev/null) &&
    [[ $version =~ \ v?(1\.([7-9]|[1-9][0-9])|[2-9])\. ]]
}

# Unpacks Debian 13's package, which runs on Debian 12 as it is. This machine's own package lists are left alone.
need_containerd() {
  have_containerd && return
  local sources=/etc/apt/sources.list.d/debian.sources work status=0
  [[ -f $sources ]] || return 1
  say "Installing containerd into $CONTAINERD_PREFIX"
  work=$(mktemp -d)
  mkdir -p "$work"/{sources,lists/partial,cache} "$CACHE"
  sed '/^$/q; s/^Suites:.*/Suites: trixie/' "$sources" >"$work/sources/trixie.sources"
  local apt=(apt-get -qq -o Dir::Etc::sourcelist=/dev/null -o Dir::Etc::sourceparts="$work/sources"
    -o Dir::State::lists="$work/lists" -o Dir::Cache="$work/cache" -o APT::Sandbox::User="$(id -un)")
  (cd "$work" && "${apt[@]}" update && "${apt[@]}" download containerd/trixie &&
    dpkg-deb --extract containerd_*.deb "$CONTAINERD_PREFIX") || status=1
  rm -rf "$work"
  ((status == 0)) && have_containerd
}

# The options go to pytest.
test_node() {
  say "Tests with a real kubelet"
  local obstacle
  need_packages iproute2
  if ! obstacle=$(scripts/isolate.sh true 2>&1); then
    echo "Skipped: $obstacle"
    return
  fi
  need_packages "${NODE_PACKAGES[@]}"
  need_containerd || die "these tests need containerd 1.7 or later on PATH"
  # The chart is installed on a node of its own. pytest exits with 5 if the options select nothing in a folder.
  local folder status=5 result
  for folder in tests/e2e/{node,node_install}; do
    scripts/isolate.sh "$(python_with pytest)" -m pytest "$folder" "$@" && result=0 || result=$?
    if ((result != 5 && (status == 0 || status == 5))); then status=$result; fi
  done
  return "$status"
}

# ./dev test frameworks. The options go to pytest.
test_frameworks() {
  local obstacle
  need_packages iproute2
  obstacle=$(scripts/isolate.sh true 2>&1) || die "$obstacle"
  need_packages "${NODE_PACKAGES[@]}"
  need_containerd || die "these tests need containerd 1.7 or later on PATH"
  [[ -x $FRAMEWORKS_PREFIX/bin/coredns ]] || conda_install "$FRAMEWORKS_PREFIX" "${FRAMEWORKS[@]}" ||
    die "the frameworks come from conda-forge: install micromamba, mamba or conda"
  say "PyTorch, Open MPI and Ray on three kubelets"
  scripts/isolate.sh "$(python_with pytest)" -m pytest tests/e2e/frameworks "$@"
}

# ./dev test gpu. The options go to pytest.
test_gpu() {
  if [[ ! -e /dev/nvidiactl && ! -d /proc/driver/nvidia ]]; then
    echo "Skipped: this machine has no NVIDIA GPU with a loaded driver"
    return
  fi
  build berth berth-agent
  say "Self-test"
  build/bin/berth-agent selftest
  need_packages "${TEST_PACKAGES[@]}"
  need_control_plane || die "the test needs a real control plane. $CONTROL_PLANE_ADVICE"
  BERTH_TEST_GPU=1 test_node -k test_real_gpu "$@"
}
