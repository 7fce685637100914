{{/* Takes (list PATH SCHEMA), and gives the path of each field below it, a line each. */}}
{{- define "berth.schemaFields" -}}
{{- $path := first . -}}
{{- range $name, $field := (last .).properties -}}
  {{- printf "%s.%s\n" $path $name -}}
  {{- include "berth.schemaFields" (list (print $path "." $name) $field) -}}
{{- end -}}
{{- range pick (last .) "items" "additionalProperties" -}}
  {{- if kindIs "map" . }}{{ include "berth.schemaFields" (list $path .) }}{{ end -}}
{{- end -}}
{{- end }}

{{- define "berth.crdFields" -}}
{{- range .spec.versions }}{{ include "berth.schemaFields" (list .name .schema.openAPIV3Schema) }}{{ end -}}
{{- end }}

{{/* Takes a CRD of the chart. Not empty if the cluster's has a field that this one lacks. */}}
{{- define "berth.isOutdated" -}}
{{- $own := include "berth.crdFields" . | splitList "\n" -}}
{{- with lookup .apiVersion .kind "" .metadata.name -}}
  {{- range include "berth.crdFields" . | splitList "\n" }}{{ if not (has . $own) }}true{{ end }}{{ end -}}
{{- end -}}
{{- end }}

{{/*
Takes a depth N, and gives CEL for: schema newN keeps every field of schema oldN. CEL has neither recursion nor local
names, so the levels are spelt out, and a list of one binds each name.
*/}}
{{- define "berth.keepsFields" -}}
{{- $old := print "old" . }}{{ $new := print "new" . }}{{ $key := print "key" . -}}
{{ $old }}.?properties.orValue({}).all({{ $key }}, !({{ $key }} in {{ $new }}.?properties.orValue({})) ?
{{ $new }}[?'x-kubernetes-preserve-unknown-fields'].orValue(false) :
{{- if eq (int .) 0 }} true{{ else }}
{{- range $side := list "old" "new" }}
{{- $field := printf "%s%d.properties[%s]" $side $ $key }}
[{{ $field }}.?items.orValue({{ $field }}.?additionalProperties.orValue({{ $field }}))].all({{ $side }}{{ sub $ 1 }},
{{- end }}
{{ include "berth.keepsFields" (sub . 1) }}))
{{- end }})
{{- end }}
