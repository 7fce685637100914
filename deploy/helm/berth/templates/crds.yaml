{{- if .Values.crds.enabled }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $text := $.Files.Get $path }}
{{- if not (include "berth.isForeign" (list $ (fromYaml $text))) }}
---
{{ $text }}
{{- end }}
{{- end }}
{{- end }}
