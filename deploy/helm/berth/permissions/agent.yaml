# What `berth-agent run` needs: always, and for each part.
# Each is an RBAC rule with one API group. One with a `namespace` is needed there only.
agent:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list, watch]}
labels:
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
status:
  - {apiGroups: [""], resources: [nodes, nodes/status], verbs: [patch]}
topology:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [topology.node.k8s.io], resources: [noderesourcetopologies], verbs: [list, watch, create, patch]}
health:
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
evictOnFailure:
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
metrics:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, patch], namespace: kube-system}
plugin:
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [create, update, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [patch]}
  # Kubernetes 1.36 and later ask for this before a driver may write status.devices.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/driver]
    resourceNames: [gpu.nvidia.com]
    verbs: ["associated-node:patch"]
computeDomains:
  - {apiGroups: [resource.nvidia.com], resources: [computedomains], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [create, update, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [patch]}
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/driver]
    resourceNames: [compute-domain.nvidia.com]
    verbs: ["associated-node:patch"]
tuning:
  - {apiGroups: [performance.openshift.io], resources: [performanceprofiles], verbs: [list, watch]}
  - {apiGroups: [tuned.openshift.io], resources: [tuneds], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
