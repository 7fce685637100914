{{- define "berth.monitoringMetadata" -}}
{{ include "berth.metadata" (list . "monitoring") }}
{{- with .Values.monitoring.labels }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "berth.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels: {{- omit (include "berth.selector" (list $ "any") | fromYaml) "app.kubernetes.io/component" | toYaml | nindent 6 }}
  podMetricsEndpoints:
    # The agent's series name the pod that holds a GPU, which must not give way to the agent's own.
    - {port: metrics, honorLabels: true}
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
