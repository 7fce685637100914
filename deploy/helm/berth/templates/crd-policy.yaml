{{- /* For what the hooks cannot rule out: a revision that has the CRDs in its manifest, Argo CD, and kubectl. */}}
{{- if .Values.crds.enabled }}
{{- $this := list $ "crds" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "berth.clusterMetadata" $this | nindent 2 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [apiextensions.k8s.io], apiVersions: [v1], resources: [customresourcedefinitions], operations: [UPDATE]}
    objectSelector:
      matchLabels: {app.kubernetes.io/part-of: berth}
  matchConditions:
    - name: it-was-berths
      expression: oldObject.metadata.?labels[?'app.kubernetes.io/part-of'].orValue('') == 'berth'
  validations:
    - expression: |-
        dyn(oldObject).spec.versions.all(was, dyn(object).spec.versions.exists(now, now.name == was.name &&
        [was.schema.openAPIV3Schema].all(old7, [now.schema.openAPIV3Schema].all(new7,
        {{- include "berth.keepsFields" 7 | nindent 8 }}))))
      messageExpression: >-
        'this would drop fields from every stored ' + oldObject.spec.names.kind + '. To run an older berth, upgrade to
        its chart with crds.enabled=false. To drop them, first run: kubectl label crd ' + oldObject.metadata.name +
        ' app.kubernetes.io/part-of-'
      reason: Forbidden
---
{{ include "berth.policyBinding" $this }}
{{- end }}
