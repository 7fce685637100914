{{/* Most of these take a pair: (list $ "scheduler"), or (list $ "agent"). */}}

{{- define "berth.name" -}}
{{- $release := (first .).Release.Name -}}
{{- $prefix := ternary $release (printf "%s-berth" $release) (contains "berth" $release) -}}
{{- printf "%s-%s" ($prefix | trunc 40 | trimSuffix "-") (last .) -}}
{{- end }}

{{- define "berth.selector" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "berth.labels" -}}
{{ include "berth.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "berth.clusterMetadata" -}}
name: {{ include "berth.name" . }}
labels: {{- include "berth.labels" . | nindent 2 }}
{{- end }}

{{- define "berth.metadata" -}}
namespace: {{ (first .).Release.Namespace | quote }}
{{ include "berth.clusterMetadata" . }}
{{- end }}

{{/* The component's configuration file. */}}
{{- define "berth.config" -}}
{{- $values := index (first .).Values (last .) -}}
{{- $config := $values.config | default dict | deepCopy -}}
{{- /* Helm reads an unquoted `off` as false. */ -}}
{{- if eq (toString $config.reclaim) "false" }}{{ $_ := set $config "reclaim" "off" }}{{ end -}}
{{- if and (eq (last .) "agent") (not $values.gpu) -}}
  {{- $parts := $config.parts | default dict -}}
  {{- range list "labels" "status" "health" "metrics" "plugin" "computeDomains" -}}
    {{- $_ := set $parts . (dig . false $parts) -}}
  {{- end -}}
  {{- $_ := set $config "parts" $parts -}}
{{- end -}}
{{- $agent := (first .).Values.agent -}}
{{- if and (eq (last .) "scheduler") $agent.enabled $agent.driver.image $agent.driver.resident $agent.driver.autoUpgrade -}}
  {{- $daemonSet := printf "%s/%s" (first .).Release.Namespace (include "berth.name" (list (first .) "driver")) -}}
  {{- $_ := set $config "profiles" (set ($config.profiles | default dict) "driverDaemonSet" $daemonSet) -}}
{{- end -}}
{{- toYaml $config -}}
{{- end }}

{{- define "berth.configMap" -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "berth.metadata" . | nindent 2 }}
data:
  config.yaml: | {{- include "berth.config" . | nindent 4 }}
{{- end }}

{{/* New pods read a changed file before the old ones go, so a mistake in it fails the upgrade and stops nothing. */}}
{{- define "berth.podMetadata" -}}
{{- $values := index (first .).Values (last .) -}}
labels: {{- merge (include "berth.labels" . | fromYaml) $values.podLabels | toYaml | nindent 2 }}
annotations: {{- merge (dict "berth.dev/config-checksum" (include "berth.config" . | sha256sum)) $values.podAnnotations | toYaml | nindent 2 }}
{{- end }}

{{/* Takes (list $ SELECTOR "agent"), where SELECTOR narrows the nodes further. */}}
{{- define "berth.podPlacement" -}}
{{- $values := index (first .).Values (last .) -}}
priorityClassName: {{ $values.priorityClassName | quote }}
nodeSelector: {{- merge (dict "kubernetes.io/os" "linux") (index . 1) $values.nodeSelector | toYaml | nindent 2 }}
tolerations: {{- toYaml $values.tolerations | nindent 2 }}
{{- with $values.affinity }}
affinity: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with (first .).Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* What the scheduler's container and the agent's have in common. Each names its port "metrics". */}}
{{- define "berth.container" -}}
{{- $image := (first .).Values.image -}}
{{- $values := index (first .).Values (last .) -}}
{{- $version := $image.digest | default $image.tag | default (first .).Chart.AppVersion -}}
name: {{ last . }}
image: {{ printf "%s%s%v" $image.repository (ternary ":" "@" (empty $image.digest)) $version | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
env:
  - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
  - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
  {{- with $values.env }}{{ toYaml . | nindent 2 }}{{ end }}
resources: {{- toYaml $values.resources | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
{{- $scheme := ternary "HTTP" "HTTPS" (default false (first .).Values.monitoring.insecureMetrics) }}
startupProbe: {httpGet: {path: /healthz, port: metrics, scheme: {{ $scheme }}}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 120}
livenessProbe: {httpGet: {path: /healthz, port: metrics, scheme: {{ $scheme }}}, periodSeconds: 20, timeoutSeconds: 5}
readinessProbe: {httpGet: {path: /readyz, port: metrics, scheme: {{ $scheme }}}, periodSeconds: 3, timeoutSeconds: 5}
{{- end }}

{{/* These three take $, and secure the port "metrics" or open it. */}}
{{- define "berth.metricsArgs" -}}
{{- if .Values.monitoring.insecureMetrics }}
- --insecure-metrics
{{- else if .Values.monitoring.tlsSecret }}
- --tls-cert=/etc/berth-metrics/tls.crt
- --tls-key=/etc/berth-metrics/tls.key
{{- end }}
{{- end }}

{{- define "berth.metricsMount" -}}
{{- if .Values.monitoring.tlsSecret }}
- {name: metrics-tls, mountPath: /etc/berth-metrics, readOnly: true}
{{- end }}
{{- end }}

{{- define "berth.metricsVolume" -}}
{{- with .Values.monitoring.tlsSecret }}
- {name: metrics-tls, secret: {secretName: {{ quote . }}}}
{{- end }}
{{- end }}

{{- define "berth.policyBinding" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- include "berth.clusterMetadata" . | nindent 2 }}
spec:
  policyName: {{ include "berth.name" . }}
  validationActions: [Deny]
{{- end }}

{{/* Takes (list $ OBJECT). Not empty if the cluster has that object from elsewhere than this release. */}}
{{- define "berth.isForeign" -}}
{{- $release := (first .).Release -}}
{{- with lookup (last .).apiVersion (last .).kind "" (last .).metadata.name -}}
  {{- $name := dig "metadata" "annotations" "meta.helm.sh/release-name" "" . -}}
  {{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" . -}}
  {{- if or (ne $name $release.Name) (ne $namespace $release.Namespace) }}true{{ end -}}
{{- end -}}
{{- end }}
