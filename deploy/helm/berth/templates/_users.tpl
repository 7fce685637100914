{{/*
The rules for every kind that carries berth.dev/user, or a template that does. Takes the list of operations.
*/}}
{{- define "berth.workloadRules" -}}
{{- range $group, $resources := dict "" "pods, replicationcontrollers" "apps" "deployments, replicasets, statefulsets, daemonsets" "batch" "jobs, cronjobs" "batch.volcano.sh" "jobs" "scheduling.volcano.sh" "podgroups" "scheduling.x-k8s.io" "podgroups" "ray.io" "rayclusters, rayjobs" "kubeflow.org" "pytorchjobs, tfjobs, mpijobs" "jobset.x-k8s.io" "jobsets" "leaderworkerset.x-k8s.io" "leaderworkersets" "scheduling.k8s.io" "podgroups" "scheduling.run.ai" "podgroups" }}
- {apiGroups: [{{ quote $group }}], apiVersions: ["*"], resources: [{{ $resources }}], operations: {{ $ }}}
{{- end }}
{{- end }}

{{/* Takes "object" or "oldObject", and gives CEL for the users that it and its templates name. */}}
{{- define "berth.usersNamedBy" -}}
{{- $spec := printf "dyn(%s).?spec" . -}}
([dyn({{ . }})]
{{- range list "template" "jobTemplate" "jobTemplate.?spec.?template" "headGroupSpec.?template" "rayClusterSpec.?headGroupSpec.?template" "submitterPodTemplate" }}
+ [dyn({{ $spec }}.?{{ . }}.orValue({}))]
{{- end }}
{{- range list "tasks" "workerGroupSpecs" "rayClusterSpec.?workerGroupSpecs" "replicatedJobs" }}
+ {{ $spec }}.?{{ . }}.orValue([]).map(each, dyn(each.?template.orValue({})))
{{- end }}
+ {{ $spec }}.?replicatedJobs.orValue([]).map(each, dyn(each.?template.?spec.?template.orValue({})))
{{- range list "pytorch" "tf" "mpi" }}
+ {{ $spec }}.?{{ . }}ReplicaSpecs.orValue({}).map(role, dyn({{ $spec }}.value().{{ . }}ReplicaSpecs[role].?template.orValue({})))
{{- end }})
.filter(part, part != null && has(part.metadata) && part.metadata != null && has(part.metadata.annotations) &&
part.metadata.annotations != null && 'berth.dev/user' in part.metadata.annotations)
.map(part, part.metadata.annotations['berth.dev/user'])
{{- end }}
