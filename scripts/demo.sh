# shellcheck shell=bash
# ./dev demo: the examples on a temporary sandbox, or through `berth plan` where none can be started.

BERTH=build/bin/berth
DEMO_WAIT_SECONDS=90
DEMO_NODES="gpu-node-0 has 8 H100s of 80 GiB, and gpu-node-1 has 8 A100s of 40 GiB."

kube() {
  "$(kubernetes_program kubectl)" --kubeconfig "$DEMO_FOLDER/sandbox/kubeconfig" --cache-dir "$DEMO_FOLDER/cache" "$@"
}

# submit FILE DESCRIPTION
submit() {
  printf '%s\n  $ kubectl apply -f %s\n' "$2" "$1"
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

# Prints POD|MESSAGE for each pod that berth has evicted.
evictions() {
  kube get events --field-selector reason=Evict \
    -o go-template='{{range .items}}{{.involvedObject.name}}|{{.message}}{{"\n"}}{{end}}'
}

# Prints "RUNNING WAITING" for the pods whose names start with $1. Reasons that pass by themselves do not count.
pod_counts() {
  local running waiting
  running=$(kube get pods --field-selector status.phase=Running -o name | grep -c "^pod/$1") || true
  waiting=$(refusals | grep -Ev '\|(ClaimNotUsable|GangIncomplete|WaitingForEviction)\|' | grep -c "^$1") || true
  echo "$running $waiting"
}

# eventually EXPECTATION COMMAND...
eventually() {
  local deadline=$((SECONDS + DEMO_WAIT_SECONDS))
  until "${@:2}"; do
    if ((SECONDS > deadline)); then
      show_cluster
      tail -n 20 "$DEMO_FOLDER/sandbox/logs/scheduler.log" >&2
      die "expected $1"
    fi
    sleep 0.3
  done
}

has_pods() { [[ $(pod_counts "$1") == "$2 $3" ]]; }
has_lines() { (($("$2" | wc -l) == $1)); }

# await NAME RUNNING WAITING
await() { eventually "$2 running and $3 waiting pods of $1" has_pods "$@"; }

# Turns POD|...|MESSAGE into a line for the pod, with the message wrapped below it.
explain() {
  local line pod
  while IFS= read -r line; do
    pod=${line%|*}
    echo "  ${pod//|/: }"
    fold -s -w 100 <<<"${line##*|}" | sed 's/^/      /'
  done
}

show_cluster() {
  printf '\nWho got which GPU\n'
  { echo 'POD|NODE|GPUS' && holders | sort; } | awk -F'|' '{ printf "  %-28s %-16s %s\n", $1, $2, $3 }'
  local evicted waiting
  evicted=$(evictions)
  [[ -z $evicted ]] || { printf '\nWho was evicted, and why\n' && explain <<<"$evicted"; }
  waiting=$(refusals)
  [[ -z $waiting ]] || { printf '\nWho waits, and why\n' && explain <<<"$waiting"; }
}

demo_ceilings() {
  say "Gangs, GPU selectors and queue ceilings"
  submit examples/1-queues.yaml "The queue research may hold 8 GPUs, and production 16."
  submit examples/2-gang.yaml "pretrain, in research: 3 pods that start together, each with 2 GPUs of at least 80 GiB."
  await pretrain 3 0
  submit examples/3-over-quota.yaml "sweep, also in research: 2 pods of 2 GPUs each, which would take the queue to 10."
  submit examples/4-too-big.yaml "giant, in production: one pod of 12 GPUs, more than any node has."
  await sweep 0 2
  await giant 0 1
  show_cluster
  printf '\nDeleting all three, to empty the cluster.\n'
  kube delete --wait=false -f examples/4-too-big.yaml -f examples/3-over-quota.yaml >/dev/null
  await sweep 0 0
  kube delete --wait=false -f examples/2-gang.yaml >/dev/null
  eventually "every GPU to be given back" has_lines 0 holders
}

demo_sharing() {
  say "Teams A and B each deserve 8 GPUs. While B is idle, A borrows all 16"
  submit examples/sharing/1-queues.yaml "Neither queue has a ceiling."
  submit examples/sharing/2-team-a.yaml "team-a: a Deployment of 4 pods with 4 GPUs each."
  await team-a 4 0
  show_cluster

  say "Team B submits a gang, and takes its share back"
  submit examples/sharing/3-team-b.yaml "team-b: 2 pods that start together, with 4 GPUs each. No GPU is free."
  await team-b 2 0
  await team-a 2 2
  eventually "2 evictions" has_lines 2 evictions
  show_cluster
}

# Prints POD|NODE for each pod that runs.
places() {
  kube get pods --field-selector status.phase=Running \
    -o go-template='{{range .items}}{{.metadata.name}}|{{.spec.nodeName}}{{"\n"}}{{end}}'
}

show_places() {
  printf '\nWho runs where\n'
  { echo 'POD|NODE' && places; } | awk -F'|' '{ printf "  %-28s %s\n", $1, $2 }'
}

gang_runs_without() { [[ $(places | grep '^llm' | grep -cv "|$1$") == 2 ]]; }

demo_recovery() {
  say "A gang survives the loss of a node"
  kube delete --wait=false -f examples/sharing/2-team-a.yaml -f examples/sharing/3-team-b.yaml >/dev/null
  submit examples/recovery/1-gang.yaml "Three more nodes. llm runs on two of them, which its queue deserves."
  await llm 2 0
  submit examples/recovery/2-borrower.yaml "guest borrows the third, and would take any other that came free."
  await guest 1 1
  eventually "the teams' pods to go" has_lines 3 places
  show_places

  local lost
  lost=$(kube get pod llm-worker-0 -o jsonpath='{.spec.nodeName}')
  printf '\n%s stops answering, and is marked as Kubernetes would mark it.\n' "$lost"
  kube patch node "$lost" --subresource status -p '{"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}' >/dev/null
  kube taint node "$lost" node.kubernetes.io/unreachable:{NoSchedule,NoExecute} >/dev/null
  eventually "llm to run again without $lost" gang_runs_without "$lost"
  show_places
  printf '\nWho was evicted, and why\n'
  evictions | grep '^guest' | explain
  printf '\nllm kept its healthy node through the restart, and took the replacement from the borrower. Retries spent: %s.\n' \
    "$(kube get jobs.batch.volcano.sh llm -o go-template='{{or .status.retryCount 0}}')"
}

show_plan() {
  local file arguments=()
  for file in examples/offline/nodes.yaml "$@"; do arguments+=(-f "$file"); done
  printf '$ berth plan %s\n\n' "${arguments[*]}"
  "$BERTH" plan "${arguments[@]}"
}

demo_offline() {
  say "No control plane could be started, so berth plan shows the same decisions from files"
  have_control_plane || fold -s -w 100 <<<"For the live demo: $CONTROL_PLANE_ADVICE"
  echo "$DEMO_NODES"
  say "Gangs, GPU selectors and queue ceilings"
  show_plan examples
  say "Teams A and B each deserve 8 GPUs. While B is idle, A borrows all 16"
  show_plan examples/sharing/{1-queues,2-team-a}.yaml
  say "Team B submits a gang, and takes its share back"
  show_plan examples/offline/team-a-running.yaml examples/sharing/{1-queues,3-team-b}.yaml
  printf '\nA plan is one step: on a cluster, team B starts as soon as those two pods are gone.\n'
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
  echo "$DEMO_NODES"
  "$BERTH" sandbox up --dir "$DEMO_FOLDER/sandbox" >/dev/null
}

demo() {
  build berth
  if need_control_plane && start_demo_sandbox; then
    demo_ceilings
    demo_sharing
    demo_recovery
    say "Done; the cluster is being removed. For one that stays, run: $BERTH sandbox up"
  else
    demo_offline
  fi
}
