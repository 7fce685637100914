# Four independent pods of four GPUs each: the whole cluster, and twice what team A deserves.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: team-a
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: gpu.example.com
            count: 4
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: team-a
spec:
  replicas: 4
  selector:
    matchLabels: {app: team-a}
  template:
    metadata:
      labels: {app: team-a}
      annotations:
        scheduling.volcano.sh/queue-name: team-a
    spec:
      schedulerName: berth
      resourceClaims:
        - name: gpus
          resourceClaimTemplateName: team-a
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources:
            claims: [{name: gpus}]
