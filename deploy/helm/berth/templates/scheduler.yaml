{{- $this := list $ "scheduler" }}
{{- $dashboard := .Values.scheduler.dashboard }}
{{- $exposed := and $dashboard.enabled $dashboard.tlsSecret }}
{{- include "berth.configMap" $this }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "berth.metadata" $this | nindent 2 }}
spec:
  replicas: {{ .Values.scheduler.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "berth.selector" $this | nindent 6 }}
  template:
    metadata: {{- include "berth.podMetadata" $this | nindent 6 }}
    spec:
      serviceAccountName: {{ include "berth.name" $this }}
      securityContext: {{- toYaml .Values.scheduler.podSecurityContext | nindent 8 }}
      {{- include "berth.podPlacement" (list $ dict "scheduler") | nindent 6 }}
      {{- if not .Values.scheduler.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                matchLabelKeys: [pod-template-hash]
                labelSelector:
                  matchLabels: {{- include "berth.selector" $this | nindent 20 }}
      {{- end }}
      containers:
        - {{ include "berth.container" $this | indent 10 | trim }}
          command: [berth, scheduler]
          args:
            - --config=/etc/berth/config.yaml
            - --leader-elect=true
            - --listen=[$(POD_IP)]:8470
            {{- include "berth.metricsArgs" . | indent 12 }}
            {{- if eq .Values.logFormat "json" }}
            - --log-format=json
            {{- end }}
            {{- if $exposed }}
            - --dashboard=[$(POD_IP)]:8471
            - --dashboard-tls-cert=/etc/berth-tls/tls.crt
            - --dashboard-tls-key=/etc/berth-tls/tls.key
            {{- else if not $dashboard.enabled }}
            - --dashboard=off
            {{- end }}
            {{- with .Values.scheduler.extraArgs }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: metrics, containerPort: 8470}
            {{- if $exposed }}
            - {name: dashboard, containerPort: 8471}
            {{- end }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/berth, readOnly: true}
            {{- include "berth.metricsMount" . | indent 12 }}
            {{- if $exposed }}
            - {name: tls, mountPath: /etc/berth-tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ include "berth.name" $this }}}}
        {{- include "berth.metricsVolume" . | indent 8 }}
        {{- if $exposed }}
        - {name: tls, secret: {secretName: {{ quote $dashboard.tlsSecret }}}}
        {{- end }}
{{- if gt (int .Values.scheduler.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "berth.metadata" $this | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "berth.selector" $this | nindent 6 }}
{{- end }}
{{- if $exposed }}
---
apiVersion: v1
kind: Service
metadata: {{- include "berth.metadata" (list $ "dashboard") | nindent 2 }}
spec:
  selector: {{- include "berth.selector" $this | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: dashboard}
{{- end }}
