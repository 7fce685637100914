# Three more nodes, and a gang that needs two of them. Their GPUs are a device plugin's.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: rack-node-0, labels: {rack: r1}}
    status: &status
      capacity: &resources {cpu: "96", memory: 1Ti, pods: "110", nvidia.com/gpu: "8"}
      allocatable: *resources
      conditions: [{type: Ready, status: "True"}]
  - {apiVersion: v1, kind: Node, metadata: {name: rack-node-1, labels: {rack: r1}}, status: *status}
  - {apiVersion: v1, kind: Node, metadata: {name: rack-node-2, labels: {rack: r1}}, status: *status}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: owners
spec:
  deserved: {nvidia.com/gpu: "16"}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: llm
spec:
  queue: owners
  policies:
    - events: [PodFailed, PodEvicted]
      action: RestartJob
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          nodeSelector: {rack: r1}
          terminationGracePeriodSeconds: 1
          # Kubernetes would otherwise wait five minutes for a silent node.
          tolerations:
            - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 1}
          containers:
            - name: main
              image: busybox
              command: [sleep, "3600"]
              resources:
                limits: {nvidia.com/gpu: "8"}
