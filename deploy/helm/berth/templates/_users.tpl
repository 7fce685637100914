{{/*
The rules for every kind that carries berth.dev/user, or a template that does. Takes the list of operations.
*/}}
{{- define "berth.workloadRules" -}}
{{- range $group, $resources := dict "" "pods, replicationcontrollers" "apps" "deployments, replicasets, statefulsets, daemonsets" "batch" "jobs, cronjobs" "batch.volcano.sh" "jobs, cronjobs" "flow.volcano.sh" "jobflows, jobtemplates" "scheduling.volcano.sh" "podgroups" "scheduling.x-k8s.io" "podgroups" "ray.io" "rayclusters, rayjobs" "kubeflow.org" "pytorchjobs, tfjobs, mpijobs" "jobset.x-k8s.io" "jobsets" "leaderworkerset.x-k8s.io" "leaderworkersets" "scheduling.k8s.io" "podgroups" "scheduling.run.ai" "podgroups" }}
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
{{- range list "tasks" "jobTemplate.?spec.?tasks" "workerGroupSpecs" "rayClusterSpec.?workerGroupSpecs" "replicatedJobs" }}
+ {{ $spec }}.?{{ . }}.orValue([]).map(each, dyn(each.?template.orValue({})))
{{- end }}
+ {{ $spec }}.?replicatedJobs.orValue([]).map(each, dyn(each.?template.?spec.?template.orValue({})))
{{- /* Before 1.34, CEL cannot join a list of lists, so a step that names several users counts as naming a stranger. */}}
+ {{ $spec }}.?flows.orValue([]).map(step, step.?patch.?jobSpec.?tasks.orValue([])
.map(each, string(each.?template.?metadata.?annotations[?'berth.dev/user'].orValue(''))).filter(name, name != ''))
.filter(names, size(names) > 0).map(names, dyn({'metadata': {'annotations':
{'berth.dev/user': names.all(name, name == names[0]) ? names[0] : 'several users'}}}))
{{- range list "pytorch" "tf" "mpi" }}
+ {{ $spec }}.?{{ . }}ReplicaSpecs.orValue({}).map(role, dyn({{ $spec }}.value().{{ . }}ReplicaSpecs[role].?template.orValue({})))
{{- end }})
.filter(part, part != null && has(part.metadata) && part.metadata != null && has(part.metadata.annotations) &&
part.metadata.annotations != null && 'berth.dev/user' in part.metadata.annotations)
.map(part, part.metadata.annotations['berth.dev/user'])
{{- end }}
