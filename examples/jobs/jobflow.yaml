# A JobFlow: prepare the data on CPUs, and then train on two pods with a GPU each.
apiVersion: flow.volcano.sh/v1alpha1
kind: JobTemplate
metadata:
  name: prepare
spec:
  tasks:
    - name: main
      replicas: 1
      template:
        metadata:
          annotations:
            berth.dev/run-for: 2s # The sandbox's nodes run nothing, and end the pod after this time.
        spec:
          restartPolicy: Never
          containers:
            - {name: main, image: busybox, command: [sleep, "2"]}
---
apiVersion: flow.volcano.sh/v1alpha1
kind: JobTemplate
metadata:
  name: train
spec:
  tasks:
    - name: worker
      replicas: 2
      template:
        metadata:
          annotations:
            berth.dev/run-for: 5s
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: busybox
              command: [sleep, "5"]
              resources:
                limits: {nvidia.com/gpu: "1"}
---
apiVersion: flow.volcano.sh/v1alpha1
kind: JobFlow
metadata:
  name: pipeline
spec:
  jobRetainPolicy: delete
  flows:
    - name: prepare
    - name: train
      dependsOn: {targets: [prepare]}
