# Adds to a list of Volcano Jobs what Volcano's webhook and controller would have written into their specs.

def task_defaults($index):
  .name //= "default\($index)"
  | .maxRetry //= 3
  | ((.partitionPolicy.minPartitions // 0) * (.partitionPolicy.partitionSize // 0)) as $by_partitions
  | .minAvailable //= (if $by_partitions > 0 then $by_partitions else .replicas // 0 end)
  | if .template.spec.hostNetwork then .template.spec.dnsPolicy //= "ClusterFirstWithHostNet" else . end;

def implied_plugins:
  (if has("pytorch") or has("mpi") or has("tensorflow") or has("ray") then .svc //= [] else . end)
  | if has("mpi") then .ssh //= [] else . end;

# berth ends the name of a claim that it makes with the volume's index, in two digits.
def name_claim($job; $index):
  ([$job.status.controlledResources // {} | .[]
    | select(startswith("\($job.metadata.name)-pvc-") and endswith("0\($index)"[-2:]))][0]) as $made
  | if $made then .volumeClaimName //= $made else . end;

.items[] |= (
  . as $job
  | .spec |= (
      .schedulerName //= "volcano"
      | .queue //= "default"
      | .maxRetry //= 3
      | .tasks |= [to_entries[] | .key as $index | .value | task_defaults($index)]
      | (if (.minAvailable // 0) == 0 then .minAvailable = ([.tasks[].minAvailable] | add) else . end)
      | (if .plugins then .plugins |= implied_plugins else . end)
      | if .volumes then .volumes |= [to_entries[] | .key as $index | .value | name_claim($job; $index)] else . end
    )
)
