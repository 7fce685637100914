# A queue that deserves nothing borrows the third node, and waits for more.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: guests
spec:
  deserved: {nvidia.com/gpu: "0"}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: guest
spec:
  queue: guests
  minAvailable: 1
  tasks:
    - name: worker
      replicas: 2
      minAvailable: 1
      template:
        spec:
          restartPolicy: Never
          nodeSelector: {rack: r1}
          terminationGracePeriodSeconds: 1
          containers:
            - name: main
              image: busybox
              command: [sleep, "3600"]
              resources:
                limits: {nvidia.com/gpu: "8"}
