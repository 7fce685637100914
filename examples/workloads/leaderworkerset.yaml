# Three groups of a leader and a worker. The queue has GPUs for two, and the third group waits whole.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: serve
  annotations:
    scheduling.volcano.sh/queue-name: team
spec:
  replicas: 3
  startupPolicy: LeaderReady
  leaderWorkerTemplate:
    size: 2
    workerTemplate:
      spec:
        schedulerName: berth
        containers:
          - name: main
            image: busybox
            command: [sleep, "3600"]
            resources:
              limits: {nvidia.com/gpu: 1}
