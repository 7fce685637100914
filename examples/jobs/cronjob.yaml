# A Volcano CronJob: an evaluation on one GPU at 02:30 each weekday. A run waits if the last has not finished.
apiVersion: batch.volcano.sh/v1alpha1
kind: CronJob
metadata:
  name: nightly
spec:
  schedule: 30 2 * * mon-fri
  timeZone: Europe/Paris
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      tasks:
        - name: eval
          replicas: 1
          template:
            metadata:
              annotations:
                berth.dev/run-for: 5s # The sandbox's nodes run nothing, and end the pod after this time.
            spec:
              restartPolicy: Never
              containers:
                - name: main
                  image: busybox
                  command: [sleep, "5"]
                  resources:
                    limits: {nvidia.com/gpu: "1"}
