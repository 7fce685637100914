# A JobSet that has no pods until its queue admits it. The launcher is made once the workers are ready, and its place is
# held until then.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train
  annotations:
    scheduling.volcano.sh/queue-name: team
spec:
  suspend: true # berth sets this to false.
  replicatedJobs:
    - name: workers
      replicas: 2
      template:
        spec:
          parallelism: 1
          completions: 1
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
    - name: launcher
      dependsOn: [{name: workers, status: Ready}]
      template:
        spec:
          template:
            spec:
              schedulerName: berth
              restartPolicy: Never
              containers:
                - name: main
                  image: busybox
                  command: [sleep, "3600"]
                  resources:
                    requests: {cpu: "2"}
