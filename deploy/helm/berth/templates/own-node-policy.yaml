{{- if and .Values.agent.enabled .Values.agent.ownNodeOnly }}
{{- $this := list $ "agent" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "berth.clusterMetadata" $this | nindent 2 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes, nodes/status], operations: [UPDATE]}
      - {apiGroups: [resource.k8s.io], apiVersions: ["*"], resources: [resourceslices], operations: ["*"]}
      - {apiGroups: [topology.node.k8s.io], apiVersions: ["*"], resources: [noderesourcetopologies], operations: ["*"]}
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: ["*"]}
  matchConditions:
    # The token of a pod names its node.
    - name: from-an-agents-pod
      expression: >-
        request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "berth.name" $this }}' &&
        has(request.userInfo.extra) && 'authentication.kubernetes.io/node-name' in request.userInfo.extra
  variables:
    - name: node
      expression: request.userInfo.extra['authentication.kubernetes.io/node-name'][0]
    # As UsageLeaseName has it.
    - name: lease
      expression: "'berth-gpu-usage-' + variables.node.find('[^.].{0,229}$')"
    - name: target
      expression: "dyn(request.operation == 'CREATE' ? object : oldObject)"
  validations:
    - expression: >-
        request.resource.resource == 'resourceslices' ? variables.target.spec.?nodeName.orValue('') == variables.node :
        request.resource.resource == 'leases' ? variables.target.metadata.name == variables.lease :
        variables.target.metadata.name == variables.node
      messageExpression: "'the agent of ' + variables.node + ' may change only the objects of that node'"
      reason: Forbidden
---
{{ include "berth.policyBinding" $this }}
{{- end }}
