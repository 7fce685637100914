{{- define "berth.driverContainer" -}}
name: driver
image: {{ quote .image }}
imagePullPolicy: {{ .pullPolicy }}
{{- range $field, $value := pick . "command" "args" "env" "resources" }}
{{- if $value }}
{{ $field }}: {{ toJson $value }}
{{- end }}
{{- end }}
securityContext: {privileged: true}
{{- end }}

{{- if .Values.agent.enabled }}
{{- $this := list $ "agent" }}
{{- $driver := .Values.agent.driver }}
{{- include "berth.configMap" $this }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "berth.metadata" $this | nindent 2 }}
spec:
  updateStrategy:
    {{- if semverCompare ">=1.33.0-0" .Capabilities.KubeVersion.Version }}
    # Both agents serve the kubelet for a moment, so that it is never without a plugin.
    rollingUpdate: {maxSurge: {{ .Values.agent.maxSurge }}, maxUnavailable: 0}
    {{- else }}
    # An older kubelet forgets a DRA driver when either of two plugins goes.
    rollingUpdate: {maxSurge: 0, maxUnavailable: {{ .Values.agent.maxSurge }}}
    {{- end }}
  selector:
    matchLabels: {{- include "berth.selector" $this | nindent 6 }}
  template:
    metadata: {{- include "berth.podMetadata" $this | nindent 6 }}
    spec:
      serviceAccountName: {{ include "berth.name" $this }}
      # To trace GPU processes to pods, and to enter the host's other namespaces through its process 1.
      hostPID: true
      {{- include "berth.podPlacement" (list $ dict "agent") | nindent 6 }}
      {{- if and $driver.image (not $driver.resident) }}
      initContainers:
        - {{ include "berth.driverContainer" $driver | indent 10 | trim }}
          volumeMounts:
            - {name: host, mountPath: /host, mountPropagation: HostToContainer}
      {{- end }}
      containers:
        - {{ include "berth.container" $this | indent 10 | trim }}
          command: [berth-agent, run]
          args:
            - --config=/etc/berth/config.yaml
            - --host-root=/host
            - --listen=[$(POD_IP)]:9400
            {{- include "berth.metricsArgs" . | indent 12 }}
            {{- if eq .Values.logFormat "json" }}
            - --log-format=json
            {{- end }}
            {{- with .Values.agent.extraArgs }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: metrics, containerPort: 9400}
          securityContext: {privileged: true, runAsUser: 0, runAsGroup: 0, readOnlyRootFilesystem: true}
          volumeMounts:
            - {name: config, mountPath: /etc/berth, readOnly: true}
            {{- include "berth.metricsMount" . | indent 12 }}
            # A driver container mounts its files later.
            - {name: host, mountPath: /host, mountPropagation: HostToContainer}
      volumes:
        - {name: config, configMap: {name: {{ include "berth.name" $this }}}}
        {{- include "berth.metricsVolume" . | indent 8 }}
        - {name: host, hostPath: {path: /, type: Directory}}

{{- if and $driver.image $driver.resident }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "berth.metadata" (list $ "driver") | nindent 2 }}
spec:
  # Ending the container unloads the driver, so each node is drained first, by the scheduler's roll-out or by a person.
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels: {{- include "berth.selector" (list $ "driver") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "berth.labels" (list $ "driver") | nindent 8 }}
      annotations:
        # A pod with another value has an outdated driver.
        berth.dev/driver-revision: {{ pick $driver "image" "command" "args" "env" | toJson | sha256sum | trunc 16 | quote }}
    spec:
      automountServiceAccountToken: false
      hostPID: true
      {{- include "berth.podPlacement" (list $ $driver.nodeSelector "agent") | nindent 6 }}
      containers:
        - {{ include "berth.driverContainer" $driver | indent 10 | trim }}
          volumeMounts:
            - {name: run-nvidia, mountPath: /run/nvidia, mountPropagation: Bidirectional}
            - {name: os-release, mountPath: /host-etc/os-release, readOnly: true}
            # The module loads its firmware before the container has mounted its root under /run/nvidia.
            - {name: firmware, mountPath: /lib/firmware}
            - {name: firmware-path, mountPath: /sys/module/firmware_class/parameters/path}
      volumes:
        - {name: run-nvidia, hostPath: {path: /run/nvidia, type: DirectoryOrCreate}}
        - {name: os-release, hostPath: {path: /etc/os-release}}
        - {name: firmware, hostPath: {path: /run/nvidia/driver/lib/firmware, type: DirectoryOrCreate}}
        - {name: firmware-path, hostPath: {path: /sys/module/firmware_class/parameters/path}}
{{- end }}
{{- end }}
