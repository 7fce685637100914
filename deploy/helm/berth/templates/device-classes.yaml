{{- $api := "" }}
{{- range list "v1beta1" "v1beta2" "v1" }}
  {{- if $.Capabilities.APIVersions.Has (print "resource.k8s.io/" .) }}{{ $api = print "resource.k8s.io/" . }}{{ end }}
{{- end }}

{{- if and $api .Values.agent.enabled .Values.deviceClasses.enabled }}
{{- $config := include "berth.config" (list $ "agent") | fromYaml }}
{{- $gpus := and (dig "parts" "plugin" true $config) (ne (dig "plugin" "mode" "auto" $config) "devicePlugin") }}
{{- $channels := dig "parts" "computeDomains" true $config }}
{{- range .Files.Get "files/device-classes.yaml" | splitList "\n---\n" }}
{{- $class := set (fromYaml .) "apiVersion" $api }}
{{- $name := $class.metadata.name }}
{{- if and (ternary $channels $gpus (hasPrefix "compute-domain" $name)) (not (include "berth.isForeign" (list $ $class))) }}
---
apiVersion: {{ $api }}
kind: DeviceClass
metadata:
  name: {{ $name }}
  labels: {{- include "berth.labels" (list $ "agent") | nindent 4 }}
{{- /* extendedResourceName came with v1. */}}
spec: {{- ternary $class.spec (omit $class.spec "extendedResourceName") (hasSuffix "/v1" $api) | toYaml | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
