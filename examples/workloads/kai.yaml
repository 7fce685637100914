# A Job that was written for KAI, with only its schedulerName changed. Both pods start together, in the queue team.
apiVersion: batch/v1
kind: Job
metadata:
  name: from-kai
  labels:
    kai.scheduler/queue: team
  annotations:
    kai.scheduler/batch-min-member: "2"
spec:
  completions: 2
  parallelism: 2
  template:
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources:
            limits: {nvidia.com/gpu: 2}
