# A Kubernetes Job that has no pods until its queue admits it. Its two pods then start together.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: two-gpus
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly: {deviceClassName: gpu.example.com, count: 2}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
  annotations:
    scheduling.volcano.sh/queue-name: team
spec:
  suspend: true # berth sets this to false.
  completions: 2
  parallelism: 2
  template:
    spec:
      schedulerName: berth
      restartPolicy: Never
      resourceClaims:
        - {name: gpus, resourceClaimTemplateName: two-gpus}
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources:
            requests: {cpu: "2"}
            claims: [{name: gpus}]
