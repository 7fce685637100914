# Kubernetes' own PodGroup, as 1.37 has it with the feature gate GenericWorkload. For 1.36, write v1alpha2 and
# disruptionMode: PodGroup.
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata:
  name: pair
  annotations:
    scheduling.volcano.sh/queue-name: team
spec:
  schedulingPolicy:
    gang: {minCount: 2}
  disruptionMode:
    all: {}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: pair
spec:
  parallelism: 2
  completions: 2
  template:
    spec:
      schedulerName: berth
      schedulingGroup: {podGroupName: pair}
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources:
            limits: {nvidia.com/gpu: 2}
