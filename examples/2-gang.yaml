# A gang of three pods that start together or not at all. Each gets two GPUs with at least 80 GiB of memory.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: pretrain
spec:
  minMember: 3
  queue: research
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: pretrain
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: gpu.example.com
            count: 2
            selectors:
              - cel:
                  expression: device.capacity["gpu.example.com"].memory.compareTo(quantity("80Gi")) >= 0
---
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  template:
    metadata:
      annotations:
        scheduling.k8s.io/group-name: pretrain # Joins the PodGroup.
    spec:
      schedulerName: berth
      restartPolicy: Never
      resourceClaims:
        - name: gpus
          resourceClaimTemplateName: pretrain
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources:
            requests: {cpu: "8", memory: 32Gi}
            claims: [{name: gpus}]
