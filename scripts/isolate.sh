#!/usr/bin/env bash
# usage: scripts/isolate.sh [--node NAME] COMMAND...
#
# Runs COMMAND where a kubelet can do this machine no harm: in cgroups and namespaces of its own, with private /run,
# /var/lib and /var/log, read-only kernel settings and no route out. Its processes, mounts and files end with it.
# Exits with 77 if such a place cannot be made.
#
# --node is for one of several nodes within such a place. It has that host name, and the network namespace of that name.
set -euo pipefail

NODE_ADDRESS=192.0.2.1
# The kubelet sets these when it starts, so it is given copies.
KUBELET_SYSCTLS=(vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_maxkeys,keys/root_maxbytes})
NAMESPACES=(--cgroup --mount --pid --uts --ipc --fork --kill-child --mount-proc --propagation private)

cannot() {
  echo "$*" >&2
  exit 77
}

has_cgroup_v2() { [[ -f /sys/fs/cgroup/cgroup.controllers ]]; }

# Prints the folder of a new cgroup in each hierarchy.
cgroup_folders() {
  local controllers path
  while IFS=: read -r _ controllers path; do
    if has_cgroup_v2; then
      # A cgroup that holds processes cannot hand controllers down, so this is a sibling.
      echo "/sys/fs/cgroup$(dirname "$path")/berth-node-$$"
    elif [[ -n $controllers && -d /sys/fs/cgroup/${controllers#name=} ]]; then
      echo "/sys/fs/cgroup/${controllers#name=}$path/berth-node-$$"
    fi
  done </proc/self/cgroup
}

join_cgroup() {
  mkdir "$1" || return
  if [[ -f $1/cpuset.mems ]] && ! has_cgroup_v2; then
    cat "$1/../cpuset.cpus" >"$1/cpuset.cpus" && cat "$1/../cpuset.mems" >"$1/cpuset.mems" || return
  fi
  echo "$BASHPID" >"$1/cgroup.procs"
}

mount_cgroups() {
  local version=1 controllers options
  has_cgroup_v2 && version=2
  umount -R /sys/fs/cgroup
  mount -t sysfs -o ro sysfs /sys
  if ((version == 2)); then
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    mkdir /sys/fs/cgroup/init
    echo 1 >/sys/fs/cgroup/init/cgroup.procs
    return
  fi
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while IFS=: read -r _ options _; do
    [[ -n $options ]] || continue
    controllers=${options#name=}
    [[ $options == name=* ]] && options=none,$options
    mkdir "/sys/fs/cgroup/$controllers"
    mount -t cgroup -o "$options" cgroup "/sys/fs/cgroup/$controllers"
  done </proc/self/cgroup
}

hide_files_and_settings() {
  local folder setting copy
  mkdir -p /dev/char
  for folder in /var/lib /var/log /opt /etc/cni /dev/char; do
    [[ -d $folder ]] || continue
    mkdir -p "$scratch/fs$folder"
    mount --bind "$scratch/fs$folder" "$folder"
  done
  mount -t tmpfs tmpfs /run
  mount -t tmpfs tmpfs /dev/shm
  mkdir /run/sysctl /run/cdi
  for folder in /proc/sys/{vm,kernel,fs} /proc/irq; do mount --bind -o ro "$folder" "$folder"; done
  for setting in "${KUBELET_SYSCTLS[@]}"; do
    copy=/run/sysctl/${setting//\//.}
    cat "/proc/sys/$setting" >"$copy"
    mount --bind "$copy" "/proc/sys/$setting"
  done
  mount --make-rshared /
}

make_network() {
  ip link set lo up
  ip link add node0 type bridge
  ip address add "$NODE_ADDRESS/32" dev node0
  ip link set node0 up
}

inside() {
  (($$ == 1)) || cannot "--inside is for this script's own use"
  set -E
  trap 'cannot "the private node could not be set up"' ERR
  hostname "${node:-node1}"
  mount_cgroups
  hide_files_and_settings
  [[ -n $node ]] || make_network
  trap - ERR
  mkdir "$scratch/tmp"
  # This shell stays, as process 1, to collect the orphans.
  BERTH_NODE_ADDRESS=$NODE_ADDRESS TMPDIR=$scratch/tmp "$@" || exit
}

clean_up() {
  local folder
  for folder in "${cgroups[@]}"; do
    [[ ! -d $folder ]] || find "$folder" -depth -type d -exec rmdir {} \; || true
  done
  rm -rf --one-file-system "$scratch"
}

if [[ ${1:-} == --inside ]]; then
  scratch=$2 node=$3
  inside "${@:4}"
  exit
fi

node='' network=(unshare --net)
if [[ ${1:-} == --node ]]; then
  [[ -n ${BERTH_NODE_ADDRESS:-} ]] || cannot "--node is for use within this script's isolation"
  node=$2 network=(nsenter "--net=/run/netns/$2")
  shift 2
fi

((EUID == 0)) || cannot "only root can make the namespaces"
"${network[@]}" unshare "${NAMESPACES[@]}" true 2>/dev/null || cannot "namespaces cannot be made here"
mapfile -t cgroups < <(cgroup_folders)
# A node's files go with those of the isolation around it.
if [[ -n $node ]]; then scratch=$(mktemp -d); else scratch=$(mktemp -d /tmp/berth-node-XXXXXX); fi
trap clean_up EXIT
(
  for folder in "${cgroups[@]}"; do join_cgroup "$folder" 2>/dev/null || cannot "cgroups cannot be made here"; done
  exec "${network[@]}" unshare "${NAMESPACES[@]}" bash "${BASH_SOURCE[0]}" --inside "$scratch" "$node" "$@"
)
