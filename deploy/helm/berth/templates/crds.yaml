{{- /*
A rollback applies an old revision's manifest, and the API server drops the fields that a CRD lacks. So the CRDs are
hooks of install and upgrade, which are in no manifest, and which Helm never deletes. Without a cluster, as in
`helm template`, they are plain objects: Argo CD would delete a hook.
*/}}
{{- if .Values.crds.enabled }}
{{- $hasCluster := lookup "v1" "Namespace" "" "kube-system" }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $present := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $isCurrent := eq (toJson ($present.spec).versions) (toJson $crd.spec.versions) }}
{{- if not (or $isCurrent (include "berth.isForeign" (list $ $crd)) (include "berth.isOutdated" $crd)) }}
{{- if and $present (semverCompare "<4.0.0-0" $.Capabilities.HelmVersion.Version) }}
  {{- fail (printf "Helm 3 cannot update the CRD %s. First run: kubectl apply --server-side --force-conflicts -f deploy/helm/berth/crds/%s" $crd.metadata.name (base $path)) }}
{{- end }}
{{- if $hasCluster }}
  {{- $_ := set $crd.metadata.labels "app.kubernetes.io/managed-by" "Helm" }}
  {{- $_ := set $crd.metadata.annotations "helm.sh/hook" "pre-install,pre-upgrade" }}
  {{- $_ := set $crd.metadata.annotations "meta.helm.sh/release-name" $.Release.Name }}
  {{- $_ := set $crd.metadata.annotations "meta.helm.sh/release-namespace" $.Release.Namespace }}
{{- end }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
