apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "berth.clusterMetadata" (list $ "dashboard-viewer") | nindent 2 }}
rules:
  - {nonResourceURLs: [/berth/dashboard], verbs: [get]}

{{- if .Values.userRoles }}
{{- /* Kubernetes hands the rules of view on to edit, and those of edit on to admin. */}}
{{- range $role, $verbs := dict "view" "[get, list, watch]" "edit" "[create, update, patch, delete, deletecollection]" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "berth.clusterMetadata" (list $ $role) | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - {apiGroups: [batch.volcano.sh], resources: [jobs, cronjobs], verbs: {{ $verbs }}}
  - {apiGroups: [flow.volcano.sh], resources: [jobflows, jobtemplates], verbs: {{ $verbs }}}
  - {apiGroups: [bus.volcano.sh], resources: [commands], verbs: {{ $verbs }}}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: {{ $verbs }}}
  - {apiGroups: [resource.nvidia.com], resources: [computedomains], verbs: {{ $verbs }}}
  {{- if eq $role "view" }}
  - {apiGroups: [berth.dev], resources: [usagerecords], verbs: {{ $verbs }}}
  {{- else }}
  - {apiGroups: [berth.dev], resources: [inquiries], verbs: [create, get, delete]}
  {{- end }}
{{- end }}
{{- end }}
