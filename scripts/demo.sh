# shellcheck shell=bash
# ./dev demo: the examples on a temporary sandbox, or through `berth plan` where none can be started.

BERTH=build/bin/berth
DEMO_WAIT_SECONDS=90

kube() {
  "$(kubernetes_program kubectl)" --kubeconfig "$DEMO_FOLDER/sandbox/kubeconfig" --cache-dir "$DEMO_FOLDER/cache" "$@"
}

submit() {
  echo "\$ kubectl apply -f $1"
  kube apply -f "$1" >/dev/null
}

# Prints POD|NODE|GPUS for each pod that holds GPUs.
holders() {
  # shellcheck disable=SC2016
  kube get resourceclaims -o go-template='{{range $claim := .items}}{{range .status.reservedFor}}{{.name}}|
    {{- (index $claim.status.allocation.devices.results 0).pool}}|
    {{- range $claim.status.allocation.devices.results}}{{.device}} {{end}}{{"\n"}}{{end}}{{end}}'
}

# Prints POD|REASON|MESSAGE for each pod that waits.
refusals() {
  # shellcheck disable=SC2016
  kube get pods -o go-template='{{range $pod := .items}}{{range .status.conditions}}
    {{- if and (eq .type "PodScheduled") (eq .status "False")}}
    {{- $pod.metadata.name}}|{{.reason}}|{{.message}}{{"\n"}}{{end}}{{end}}{{end}}'
}

# Prints "RUNNING WAITING" for the pods whose names start with $1. Reasons that pass by themselves do not count.
pod_counts() {
  local running waiting
  running=$(kube get pods --field-selector status.phase=Running -o name | grep -c "^pod/$1") || true
  waiting=$(refusals | grep -Ev '\|(ClaimNotUsable|GangIncomplete|WaitingForEviction)\|' | grep -c "^$1") || true
  echo "$running $waiting"
}

# await NAME RUNNING WAITING
await() {
  local deadline=$((SECONDS + DEMO_WAIT_SECONDS))
  until [[ $(pod_counts "$1") == "$2 $3" ]]; do
    if ((SECONDS > deadline)); then
      show_cluster
      tail -n 20 "$DEMO_FOLDER/sandbox/logs/scheduler.log" >&2
      die "expected $2 running and $3 waiting pods of $1"
    fi
    sleep 0.3
  done
}

await_no_claims() {
  local deadline=$((SECONDS + DEMO_WAIT_SECONDS))
  until [[ -z $(holders) ]]; do
    ((SECONDS <= deadline)) || die "the GPUs were not given back"
    sleep 0.3
  done
}

table() { awk -F'|' '{ printf "  %-28s %-16s %s\n", $1, $2, $3 }'; }

show_cluster() {
  printf '\nWho got which GPU\n'
  { echo 'POD|NODE|GPUS' && holders | sort; } | table
  local waiting
  waiting=$(refusals)
  [[ -n $waiting ]] || return 0
  printf '\nWho waits, and why\n'
  printf 'POD|REASON|MESSAGE\n%s\n' "$waiting" | table
}

demo_ceilings() {
  say "Gangs, GPU selectors and queue ceilings"
  submit examples/1-queues.yaml
  submit examples/2-gang.yaml
  await pretrain 3 0
  submit examples/3-over-quota.yaml
  submit examples/4-too-big.yaml
  await sweep 0 2
  await giant 0 1
  show_cluster
  kube delete --wait=false -f examples/4-too-big.yaml -f examples/3-over-quota.yaml >/dev/null
  await sweep 0 0
  kube delete --wait=false -f examples/2-gang.yaml >/dev/null
  await_no_claims
}

demo_sharing() {
  say "Teams A and B each deserve 8 GPUs. While B is idle, A borrows all 16"
  submit examples/sharing/1-queues.yaml
  submit examples/sharing/2-team-a.yaml
  await team-a 4 0
  show_cluster

  say "Team B submits a gang, and takes its share back"
  submit examples/sharing/3-team-b.yaml
  await team-b 2 0
  await team-a 2 2
  show_cluster
}

show_plan() {
  local file arguments=()
  for file in examples/offline/nodes.yaml "$@"; do arguments+=(-f "$file"); done
  printf '$ berth plan %s\n\n' "${arguments[*]}"
  "$BERTH" plan "${arguments[@]}"
}

demo_offline() {
  say "No control plane is to be had here, so this shows the same decisions through berth plan"
  echo "$CONTROL_PLANE_ADVICE"
  say "Gangs, GPU selectors and queue ceilings"
  show_plan examples
  say "Teams A and B each deserve 8 GPUs. While B is idle, A borrows all 16"
  show_plan examples/sharing/{1-queues,2-team-a}.yaml
  say "Team B submits a gang, and takes its share back"
  show_plan examples/offline/team-a-running.yaml examples/sharing/{1-queues,3-team-b}.yaml
}

clean_up_demo() {
  "$BERTH" sandbox down --dir "$DEMO_FOLDER/sandbox" >/dev/null && rm -rf "$DEMO_FOLDER"
}

start_demo_sandbox() {
  DEMO_FOLDER=$(mktemp -d -t berth-demo.XXXXXX) || return
  trap clean_up_demo EXIT
  trap 'exit 130' INT
  trap 'exit 143' TERM HUP PIPE
  say "Starting a real control plane, with two simulated nodes of 8 GPUs each"
  "$BERTH" sandbox up --dir "$DEMO_FOLDER/sandbox" >/dev/null
}

demo() {
  build berth
  if need_control_plane && start_demo_sandbox; then
    demo_ceilings
    demo_sharing
    say "Done; the cluster is being removed. For one that stays, run: $BERTH sandbox up"
  else
    demo_offline
  fi
}
