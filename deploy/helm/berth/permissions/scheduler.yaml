# What `berth scheduler` needs: for scheduling, and for each controller. `berth doctor` checks these.
# Each is an RBAC rule with one API group. One with a `namespace` is needed there only.
scheduling:
  - {apiGroups: [""], resources: [nodes, namespaces], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods, persistentvolumes, persistentvolumeclaims], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/binding, pods/eviction], verbs: [create]}
  # The dashboard runs `berth why`, which lists events.
  - {apiGroups: [""], resources: [events], verbs: [create, list]}
  - {apiGroups: [apps], resources: [replicasets, statefulsets, daemonsets], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaimtemplates, devicetaintrules]
    verbs: [list, watch]
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, list, watch, patch, update, create, delete]}
  # Kubernetes 1.36 and later ask for resourceclaims/binding.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status, resourceclaims/binding], verbs: [update, patch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [get, list, watch, patch, create]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [get, list, watch, patch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues/status, podgroups/status], verbs: [patch]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: [get, list, watch, patch]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups/status], verbs: [patch]}
  - {apiGroups: [scheduling.k8s.io], resources: [podgroups], verbs: [get, list, watch, patch]}
  - {apiGroups: [scheduling.k8s.io], resources: [podgroups/status], verbs: [patch]}
  - {apiGroups: [scheduling.run.ai], resources: [podgroups], verbs: [get, list, watch, patch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list, watch]}
  - {apiGroups: [topology.volcano.sh], resources: [hypernodes], verbs: [list, watch]}
  - {apiGroups: [topology.volcano.sh], resources: [hypernodes/status], verbs: [patch]}
  - {apiGroups: [resource.nvidia.com], resources: [computedomains], verbs: [list, watch]}
  - {apiGroups: [topology.node.k8s.io], resources: [noderesourcetopologies], verbs: [list, watch]}
  - {apiGroups: [berth.dev], resources: [reservations], verbs: [list, watch]}
  - {apiGroups: [berth.dev], resources: [reservations/status], verbs: [patch]}
  - {apiGroups: [berth.dev], resources: [usagerecords], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [berth.dev], resources: [inquiries], verbs: [list, watch, delete]}
  - {apiGroups: [berth.dev], resources: [inquiries/status], verbs: [patch]}
  # The leader's Lease. RBAC cannot limit creation by name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create], namespace: kube-system}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [berth]
    verbs: [get, update]
    namespace: kube-system
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [volcano-scheduler-configmap]
    verbs: [list, watch]
    namespace: volcano-system
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [volcano]
    verbs: [list, watch]
    namespace: volcano-system
admission:
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch, patch]}
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs], verbs: [get, list, watch, patch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch, patch]}
  # Whether Kueue is installed.
  - {apiGroups: [kueue.x-k8s.io], resources: [clusterqueues], verbs: [list, watch]}
  # A dry run shows the pod that would be stored.
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  - {apiGroups: [""], resources: [limitranges], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [create, patch, delete]}
cleanup:
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, patch, delete]}
  - {apiGroups: [flow.volcano.sh], resources: [jobflows], verbs: [get, patch, delete]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch], namespace: kube-system}
jobs:
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [batch.volcano.sh], resources: [cronjobs], verbs: [list, watch]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs/status, cronjobs/status], verbs: [patch]}
  - {apiGroups: [flow.volcano.sh], resources: [jobflows, jobtemplates], verbs: [list, watch]}
  - {apiGroups: [flow.volcano.sh], resources: [jobflows/status, jobtemplates/status], verbs: [patch]}
  # For blockOwnerDeletion, where the admission plugin OwnerReferencesPermissionEnforcement is on.
  - {apiGroups: [batch.volcano.sh], resources: [jobs/finalizers, cronjobs/finalizers], verbs: [update]}
  - {apiGroups: [flow.volcano.sh], resources: [jobflows/finalizers], verbs: [update]}
  - {apiGroups: [bus.volcano.sh], resources: [commands], verbs: [list, watch, delete]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [create, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [create, delete]}
  - {apiGroups: [""], resources: [limitranges, resourcequotas], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps, secrets], verbs: [get, create, patch, delete]}
  - {apiGroups: [""], resources: [services], verbs: [get, create, delete]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, create, delete]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [vc-controller-manager]
    verbs: [list, watch]
    namespace: volcano-system
computeDomains:
  - {apiGroups: [resource.nvidia.com], resources: [computedomains], verbs: [list, watch]}
  - {apiGroups: [resource.nvidia.com], resources: [computedomains/status], verbs: [patch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaimtemplates], verbs: [list, watch, create]}
profiles:
  - {apiGroups: [performance.openshift.io], resources: [performanceprofiles], verbs: [list, watch]}
  - {apiGroups: [performance.openshift.io], resources: [performanceprofiles/status], verbs: [patch]}
  - {apiGroups: [tuned.openshift.io], resources: [tuneds], verbs: [list, watch]}
  - {apiGroups: [tuned.openshift.io], resources: [tuneds/status], verbs: [patch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch, create, delete]}
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [get]}
