{{- define "berth.monitoringMetadata" -}}
{{ include "berth.metadata" (list . "monitoring") }}
{{- with .Values.monitoring.labels }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{- $reader := list $ "metrics-reader" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "berth.clusterMetadata" $reader | nindent 2 }}
rules:
  - {nonResourceURLs: [/metrics], verbs: [get]}

{{- if .Values.monitoring.podMonitor }}
{{- if not .Values.monitoring.insecureMetrics }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "berth.metadata" $reader | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "berth.clusterMetadata" $reader | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "berth.name" $reader }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "berth.name" $reader }}, namespace: {{ quote .Release.Namespace }}}
---
# A PodMonitor can take a token only from a Secret. Kubernetes fills it in.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata: {{- include "berth.metadata" $reader | nindent 2 }}
  annotations:
    kubernetes.io/service-account.name: {{ include "berth.name" $reader }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "berth.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels: {{- omit (include "berth.selector" (list $ "any") | fromYaml) "app.kubernetes.io/component" | toYaml | nindent 6 }}
  podMetricsEndpoints:
    # The agent's series name the pod that holds a GPU, which must not give way to the agent's own.
    - port: metrics
      honorLabels: true
      {{- if not .Values.monitoring.insecureMetrics }}
      scheme: https
      authorization:
        credentials: {name: {{ include "berth.name" $reader }}, key: token}
      tlsConfig:
        {{- with .Values.monitoring.tlsSecret }}
        serverName: berth-metrics
        ca: {secret: {name: {{ quote . }}, key: ca.crt}}
        {{- else }}
        insecureSkipVerify: true
        {{- end }}
      {{- end }}
{{- end }}

{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "berth.monitoringMetadata" . | nindent 2 }}
spec: {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}

{{- if .Values.monitoring.grafanaDashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "berth.monitoringMetadata" . | nindent 2 }}
    grafana_dashboard: "1"
data:
  berth.json: {{ .Files.Get "monitoring/grafana.json" | toJson }}
{{- end }}
