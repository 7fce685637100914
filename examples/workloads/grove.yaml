# What Grove's volcano backend writes for two cliques with minReplicas: 1, once it has lifted its gates. One pod of each
# starts together, and the second decode pod is elastic.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: serve-0
spec:
  queue: team
  minMember: 2
  subGroupPolicy:
    - name: prefill
      subGroupSize: 1
      minSubGroups: 1
      matchLabelKeys: [grove.io/podclique]
      labelSelector:
        matchLabels: {grove.io/podclique: prefill}
    - name: decode
      subGroupSize: 1
      minSubGroups: 1
      matchLabelKeys: [grove.io/podclique]
      labelSelector:
        matchLabels: {grove.io/podclique: decode}
---
apiVersion: v1
kind: Pod
metadata:
  name: prefill-0
  labels: {grove.io/podclique: prefill}
  annotations: {scheduling.k8s.io/group-name: serve-0}
spec:
  schedulerName: volcano
  containers:
    - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 2}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: decode-0
  labels: {grove.io/podclique: decode}
  annotations: {scheduling.k8s.io/group-name: serve-0}
spec:
  schedulerName: volcano
  containers:
    - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 2}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: decode-1
  labels: {grove.io/podclique: decode}
  annotations: {scheduling.k8s.io/group-name: serve-0}
spec:
  schedulerName: volcano
  containers:
    - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 2}}}
