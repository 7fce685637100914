# shellcheck shell=bash disable=SC2034
# Finds what ./dev needs, and installs only what is missing.

BUILD_PACKAGES=(
  g++ cmake ninja-build pkgconf ccache mold
  libcli11-dev libcpp-httplib-dev libcurl4-openssl-dev libfmt-dev libre2-dev libsimdjson-dev libssl-dev
  libyaml-dev nlohmann-json3-dev prometheus-cpp-dev libgtest-dev libgmock-dev
  libabsl-dev libgrpc++-dev libprotobuf-dev protobuf-compiler libhwloc-dev tzdata
)
TEST_PACKAGES=(
  busybox-static chromium fonts-dejavu-core python3-yaml curl jq python3-pytest python3-pytest-xdist openssl
)
PACKAGING_PACKAGES=(dpkg-dev jq)
BENCH_PACKAGES=(libbenchmark-dev python3 openssl)
SANITIZER_PACKAGES=(clang-22 libclang-rt-22-dev llvm jq)
LINT_PACKAGES=(clang-22 clang-format-19 clang-tidy-22 libbenchmark-dev mypy shellcheck)

HELM_VERSION=4.2.0
KUBERNETES_VERSION=1.34.3
NVML_VERSION=13.2.51
RUFF_VERSION=0.16.9
CACHE="${XDG_CACHE_HOME:-${HOME:-/root}/.cache}/berth"
# `berth sandbox` and the test harness look here too.
KUBERNETES_PREFIX="$CACHE/kubernetes-$KUBERNETES_VERSION"
CONTROL_PLANE_ADVICE="Put etcd and the programs of Kubernetes $KUBERNETES_VERSION on PATH or in the folder that \
KUBEBUILDER_ASSETS names, or install micromamba, mamba or conda so that ./dev can fetch them."

say() { printf '\n==> %s\n' "$*"; }
warn() { printf 'dev: %s\n' "$*" >&2; }
die() {
  warn "$@"
  exit 1
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

need_packages() {
  if ! command -v dpkg-query >/dev/null; then
    warn "this is not Debian, so nothing is installed; the equivalents of these are needed: $*"
    return
  fi
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status} ' "$package" 2>/dev/null) =~ (^| )installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
  say "Installing ${missing[*]}"
  as_root apt-get update -qq || warn "some package lists could not be updated"
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" \
    >/dev/null || die "could not install: ${missing[*]}"
}

# conda_install PREFIX PACKAGE...
conda_install() {
  local prefix=$1 installer
  shift
  installer=$(type -P micromamba || type -P mamba || type -P conda) || return 1
  say "Installing $* into $prefix"
  rm -rf "$prefix"
  if ! "$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"; then
    rm -rf "$prefix"
    return 1
  fi
}

# Prints the path of etcd or a Kubernetes program.
kubernetes_program() {
  PATH="${KUBEBUILDER_ASSETS:+$KUBEBUILDER_ASSETS:}$PATH:$KUBERNETES_PREFIX/bin" type -P "$1"
}

have_control_plane() {
  local program
  for program in etcd kube-apiserver kube-controller-manager kube-scheduler kubectl; do
    kubernetes_program "$program" >/dev/null || return 1
  done
}

need_control_plane() {
  have_control_plane && return
  conda_install "$KUBERNETES_PREFIX" etcd "kubernetes-"{server,client}"=$KUBERNETES_VERSION" && have_control_plane
}

# The test harness looks in the same places.
need_helm() {
  kubernetes_program helm >/dev/null || [[ -x $CACHE/helm/bin/helm ]] ||
    conda_install "$CACHE/helm" "kubernetes-helm=$HELM_VERSION" ||
    die "the tests need helm: put it on PATH, or install micromamba, mamba or conda"
}

# Only unpacks Debian's package, since installing it would start a server. The tests look in the same places.
need_prometheus() {
  local prefix="$CACHE/prometheus" work status=0
  PATH="$PATH:$prefix/usr/bin" type -P prometheus promtool >/dev/null && return
  say "Unpacking prometheus into $prefix"
  work=$(mktemp -d)
  mkdir -p "$work"/{lists/partial,cache} "$CACHE"
  local apt=(apt-get -qq -o Dir::State::lists="$work/lists" -o Dir::Cache="$work/cache"
    -o APT::Sandbox::User="$(id -un)")
  (cd "$work" && { "${apt[@]}" update || true; } && "${apt[@]}" download prometheus &&
    dpkg-deb --extract prometheus_*.deb "$prefix") || status=1
  rm -rf "$work"
  ((status == 0)) || die "the tests need prometheus and promtool: put them on PATH"
}

# Sets RUFF. One version is used everywhere, since each formats a little differently.
need_ruff() {
  local prefix="$CACHE/ruff-$RUFF_VERSION"
  for RUFF in "${KUBEBUILDER_ASSETS:-$prefix/bin}/ruff" ruff "$prefix/bin/ruff"; do
    [[ $("$RUFF" --version 2>/dev/null) == "ruff $RUFF_VERSION" ]] && return
  done
  conda_install "$prefix" "ruff=$RUFF_VERSION" ||
    die "ruff $RUFF_VERSION is needed: put it on PATH, or install micromamba, mamba or conda"
}

# Prints a Python that has that module. Debian's packages serve only its own Python, which may not be first on PATH.
python_with() {
  if /usr/bin/python3 -c "import $1" 2>/dev/null; then echo /usr/bin/python3; else echo python3; fi
}
