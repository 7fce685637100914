{{/* A service account, with the rules of permissions/COMPONENT.yaml for each part that `switches` leaves on. */}}
{{- define "berth.account" }}
{{- $root := first .this }}
{{- $switches := .switches }}
{{- $rules := dict "ClusterRole" (.more | default list) "Role" list }}
{{- range $part, $needed := $root.Files.Get (printf "permissions/%s.yaml" (last .this)) | fromYaml }}
  {{- if dig $part true $switches }}
    {{- range $needed }}
      {{- /* Only kube-system is sure to exist. A rule for another namespace holds everywhere, for the names it gives. */}}
      {{- $kind := ternary "Role" "ClusterRole" (eq (.namespace | default "") "kube-system") }}
      {{- if and .namespace (eq $kind "ClusterRole") (not .resourceNames) }}
        {{- fail (printf "a rule of %s for the namespace %s needs resourceNames" $part .namespace) }}
      {{- end }}
      {{- $_ := set $rules $kind (append (get $rules $kind) (omit . "namespace")) }}
    {{- end }}
  {{- end }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "berth.metadata" .this | nindent 2 }}
{{- range $kind, $granted := $rules }}
{{- if $granted }}
{{- $metadata := include "berth.clusterMetadata" $.this }}
{{- if eq $kind "Role" }}{{ $metadata = printf "namespace: kube-system\n%s" $metadata }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- $metadata | nindent 2 }}
rules: {{- uniq $granted | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ include "berth.name" $.this }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "berth.name" $.this }}, namespace: {{ quote $root.Release.Namespace }}}
{{- end }}
{{- end }}
{{- end }}

{{- $reviews := .Files.Get "permissions/reviews.yaml" | fromYamlArray }}
{{- $secured := not .Values.monitoring.insecureMetrics }}
{{- $scheduler := dict "this" (list $ "scheduler") "switches" ((.Values.scheduler.config).controllers | default dict) }}
{{- if or $secured (and .Values.scheduler.dashboard.enabled .Values.scheduler.dashboard.tlsSecret) }}
  {{- $_ := set $scheduler "more" $reviews }}
{{- end }}
{{- include "berth.account" $scheduler }}

{{- if .Values.agent.enabled }}
  {{- $config := include "berth.config" (list $ "agent") | fromYaml }}
  {{- $parts := $config.parts | default dict }}
  {{- $_ := set $parts "evictOnFailure" (and (dig "health" true $parts) (dig "evictOnFailure" false $config)) }}
  {{- include "berth.account" (dict "this" (list $ "agent") "switches" $parts "more" (ternary $reviews list $secured)) }}
{{- end }}
