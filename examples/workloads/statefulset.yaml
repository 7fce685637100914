# Two shards of one model, which start together or not at all.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shards
  annotations:
    scheduling.volcano.sh/queue-name: team
    scheduling.volcano.sh/group-min-member: "2"
spec:
  replicas: 2
  podManagementPolicy: Parallel # Otherwise the second pod is not made until the first runs.
  serviceName: shards
  selector:
    matchLabels: {app: shards}
  template:
    metadata:
      labels: {app: shards}
    spec:
      schedulerName: berth
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources:
            limits: {nvidia.com/gpu: 2}
