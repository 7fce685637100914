{{- /* What RBAC cannot tell apart in the role edit. `helm upgrade --reuse-values` leaves the value unset, which is on. */}}
{{- if ne (toString .Values.tenantPolicies) "false" }}
{{- $this := list $ "queue-commands" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "berth.clusterMetadata" $this | nindent 2 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [bus.volcano.sh], apiVersions: ["*"], resources: [commands], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: for-a-queue
      expression: object.?target.?kind.orValue('') == 'Queue'
    - name: new-or-changed
      expression: oldObject == null || object.?target != oldObject.?target || object.?action != oldObject.?action
  validations:
    - expression: >-
        ['update', 'patch'].exists(verb,
        authorizer.group('scheduling.volcano.sh').resource('queues').name(object.target.name).check(verb).allowed())
      messageExpression: >-
        'a Command on the Queue ' + object.target.name + ' needs the right to update that Queue, which ' +
        request.userInfo.username + ' lacks'
      reason: Forbidden
---
{{ include "berth.policyBinding" $this }}

{{- $this = list $ "scheduler-state" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "berth.clusterMetadata" $this | nindent 2 }}
spec:
  matchConstraints:
    # Not on creation: a copy of an object carries these too, and berth does not believe it.
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
      - {apiGroups: [scheduling.volcano.sh, scheduling.x-k8s.io], apiVersions: ["*"], resources: [podgroups], operations: [UPDATE]}
      - {apiGroups: [scheduling.k8s.io, scheduling.run.ai], apiVersions: ["*"], resources: [podgroups], operations: [UPDATE]}
  variables:
    - name: was
      expression: oldObject.metadata.?annotations.orValue({})
    - name: now
      expression: object.metadata.?annotations.orValue({})
    # Removing one of the first list gains nothing, and `kubectl replace` does it.
    - name: forged
      expression: >-
        ['room-freed-for-pods', 'below-minimum-since', 'minimum-met', 'finishing', 'admitted-at']
        .map(name, 'berth.dev/' + name).filter(key, key in variables.now && variables.now[?key] != variables.was[?key]) +
        ['charged-to', 'evict-at', 'started-under', 'evictions', 'backfilled-until']
        .map(name, 'berth.dev/' + name).filter(key, variables.now[?key] != variables.was[?key])
    - name: phase
      expression: dyn(object).?status.?phase.orValue('')
    # berth, Volcano and administrators.
    - name: isScheduler
      expression: >-
        ['patch', 'update'].exists(verb,
        authorizer.group('scheduling.volcano.sh').resource('queues').subresource('status').check(verb).allowed())
  validations:
    - expression: "size(variables.forged) == 0 ? true : variables.isScheduler"
      messageExpression: "'the annotation ' + variables.forged[0] + ' is written by berth alone; leave it as it is'"
      reason: Forbidden
    # Volcano's PodGroup has no status subresource.
    - expression: >-
        request.resource.group != 'scheduling.volcano.sh' || variables.phase in ['', 'Pending'] ||
        variables.phase == dyn(oldObject).?status.?phase.orValue('') ? true : variables.isScheduler
      message: status.phase of a PodGroup is written by the scheduler alone; leave it out, or as it is
      reason: Forbidden
---
{{ include "berth.policyBinding" $this }}

{{- $this = list $ "claims-in-use" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "berth.clusterMetadata" $this | nindent 2 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [resource.k8s.io], apiVersions: ["*"], resources: [resourceclaims], operations: [UPDATE]}
  matchConditions:
    # Without it the claim can be deleted, and its devices then look free while the pod still has them.
    - name: drops-the-finalizer
      expression: >-
        size(dyn(oldObject).?status.?reservedFor.orValue([])) > 0 &&
        'resource.kubernetes.io/delete-protection' in oldObject.metadata.?finalizers.orValue([]) &&
        !('resource.kubernetes.io/delete-protection' in object.metadata.?finalizers.orValue([]))
  validations:
    - expression: authorizer.requestResource.subresource('status').check('update').allowed()
      message: a claim keeps the finalizer resource.kubernetes.io/delete-protection while a pod uses it; delete the pod first
      reason: Forbidden
---
{{ include "berth.policyBinding" $this }}

{{- $this = list $ "volcano-pods" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "berth.clusterMetadata" $this | nindent 2 }}
spec:
  # berth stands back while such a pod runs, and any namespace may use that priority class.
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}
    objectSelector:
      matchExpressions: [{key: app, operator: In, values: [volcano-scheduler, volcano-controller]}]
  matchConditions:
    - name: newly-looks-like-volcano
      expression: >-
        !(request.namespace in ['kube-system', 'volcano-system']) &&
        object.spec.?priorityClassName.orValue('') == 'system-cluster-critical' &&
        object.metadata.?labels.?app.orValue('') in ['volcano-scheduler', 'volcano-controller'] &&
        (oldObject == null || oldObject.metadata.?labels.?app != object.metadata.?labels.?app)
  validations:
    - expression: >-
        authorizer.serviceAccount(request.namespace, object.spec.?serviceAccountName.orValue('default'))
        .group('scheduling.volcano.sh').resource('podgroups').check('update').allowed()
      message: >-
        this label and priority class mark a pod of Volcano, but its service account may not update PodGroups in every
        namespace
      reason: Forbidden
---
{{ include "berth.policyBinding" $this }}

{{- $this = list $ "user" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "berth.clusterMetadata" $this | nindent 2 }}
spec:
  matchConstraints:
    resourceRules: {{- include "berth.workloadRules" "[CREATE, UPDATE]" | trim | nindent 6 }}
  matchConditions:
    # Controllers and other service accounts pass on the name that a person gave.
    - name: by-a-person
      expression: "!request.userInfo.username.startsWith('system:')"
  variables:
    - name: were
      expression: |-
        oldObject == null ? [] : {{- include "berth.usersNamedBy" "oldObject" | nindent 8 }}
    - name: others
      expression: |-
        {{- include "berth.usersNamedBy" "object" | nindent 8 }}
        .filter(name, name != '' && name != request.userInfo.username && !(name in variables.were))
  validations:
    - expression: >-
        size(variables.others) == 0 ? true :
        variables.others.all(name, name == variables.others[0]) &&
        authorizer.group('').resource('users').name(string(variables.others[0])).check('impersonate').allowed() ||
        authorizer.group('').resource('users').check('impersonate').allowed()
      messageExpression: >-
        'the annotation berth.dev/user must be your own name, ' + request.userInfo.username + ', or be left out'
      reason: Forbidden
---
{{ include "berth.policyBinding" $this }}

{{- $mutating := "" }}
{{- range list "v1beta1" "v1" }}
  {{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) }}
    {{- $mutating = printf "admissionregistration.k8s.io/%s" . }}
  {{- end }}
{{- end }}
{{- if $mutating }}
---
apiVersion: {{ $mutating }}
kind: MutatingAdmissionPolicy
metadata: {{- include "berth.clusterMetadata" $this | nindent 2 }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules: {{- include "berth.workloadRules" "[CREATE]" | trim | nindent 6 }}
  matchConditions:
    - name: by-a-person
      expression: "!request.userInfo.username.startsWith('system:')"
    - name: names-nobody
      expression: |-
        {{- include "berth.usersNamedBy" "object" | nindent 8 }}
        .all(name, name == '')
  variables:
    # A CronJob's Jobs take their annotations from its template.
    - name: isCronJob
      expression: request.resource.resource == 'cronjobs'
    - name: path
      expression: "variables.isCronJob ? '/spec/jobTemplate/metadata' : '/metadata'"
    - name: holder
      expression: "variables.isCronJob ? dyn(object).spec.jobTemplate : dyn(object)"
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (has(variables.holder.metadata) ? [] : [JSONPatch{op: 'add', path: variables.path, value: {}}]) +
          (variables.holder.?metadata.?annotations.hasValue() ? [] :
          [JSONPatch{op: 'add', path: variables.path + '/annotations', value: {}}]) +
          [JSONPatch{op: 'add', path: variables.path + '/annotations/berth.dev~1user', value: request.userInfo.username}]
---
apiVersion: {{ $mutating }}
kind: MutatingAdmissionPolicyBinding
metadata: {{- include "berth.clusterMetadata" $this | nindent 2 }}
spec:
  policyName: {{ include "berth.name" $this }}
{{- end }}
{{- end }}
