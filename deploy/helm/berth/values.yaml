image:
  # No image is published: push the one that `./dev package` makes, and name it here.
  repository: localhost/berth
  # Empty for the chart's appVersion.
  tag: ""
  # "sha256:...", in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# text or json.
logFormat: text

scheduler:
  # One leads, and the rest stand by.
  replicas: 2
  # The file of --config. A controller that is switched off here gets no permissions.
  config: {}
  dashboard:
    # On the pod's loopback, for kubectl port-forward.
    enabled: true
    # A Secret of type kubernetes.io/tls. With it, the dashboard has a Service, and asks each viewer for a token.
    tlsSecret: ""
  extraArgs: []
  env: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  priorityClassName: system-cluster-critical
  nodeSelector: {}
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
  # Empty to prefer a different node for each replica.
  affinity: {}
  podAnnotations: {}
  podLabels: {}
  # Where the platform assigns users, as OpenShift does, set both IDs to null.
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile: {type: RuntimeDefault}

agent:
  enabled: true
  # false leaves the GPUs to NVIDIA's operator: only the parts topology and tuning run.
  gpu: true
  # The file of --config. Its `parts` win over `gpu`, and a part that is off gets no permissions.
  config: {}
  # Refuses an agent's writes to other nodes' objects, which RBAC cannot tell from its own.
  ownNodeOnly: true
  # How many nodes get their new agent at once. The old one ends when the new one is ready.
  maxSurge: 10%
  extraArgs: []
  env: []
  resources:
    requests: {cpu: 10m, memory: 64Mi}
  priorityClassName: system-node-critical
  # Empty for every Linux node.
  nodeSelector: {}
  tolerations:
    - operator: Exists
  affinity: {}
  podAnnotations: {}
  podLabels: {}

  # For hosts without NVIDIA's driver.
  driver:
    # Empty for none.
    image: ""
    pullPolicy: IfNotPresent
    # true: the container stays, and serves the driver under /run/nvidia/driver, as NVIDIA's images do. It has a
    # DaemonSet of its own, so that updating the agent does not unload the driver.
    # false: it installs the driver on the host and exits. It is the agent's init container.
    resident: true
    # After a change to a resident driver, the scheduler drains the nodes and replaces their drivers, one at a time.
    autoUpgrade: true
    command: []
    args: []
    env: []
    resources: {}
    # Narrows the agent's nodes, for a resident driver.
    nodeSelector: {}

crds:
  # Installs and upgrades them, and never deletes one or takes a field from it.
  # One that the cluster has from elsewhere is left alone.
  enabled: true

deviceClasses:
  # The classes of the devices that the agent publishes. One that the cluster has from elsewhere is left alone.
  enabled: true

# Lets the roles admin and edit of a namespace run Volcano Jobs, PodGroups and ComputeDomains, and view see them.
userRoles: true
# Admission policies that keep the role edit from closing queues and from forging berth's state.
tenantPolicies: true

monitoring:
  # true serves /metrics in plain HTTP, without a token, to any pod. They name queues, namespaces and pods.
  insecureMetrics: false
  # A Secret with tls.crt, tls.key and ca.crt, for the DNS name berth-metrics. Empty for self-signed certificates.
  tlsSecret: ""
  # These two need the Prometheus operator's CRDs.
  podMonitor: false
  alerts: false
  # A ConfigMap for Grafana's sidecar.
  grafanaDashboard: false
  # For all three, to match the selectors of your Prometheus.
  labels: {}
