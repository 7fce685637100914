# Research fills the cluster with four independent pods. Then product brings a gang that needs more than it deserves.
#
#   berth simulate -f examples/offline/nodes.yaml -f examples/simulate/day.yaml --compare examples/simulate/new-quota.yaml
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: research}
spec:
  deserved: {deviceclass/gpu.example.com: "8"}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: product}
spec:
  deserved: {deviceclass/gpu.example.com: "8"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: four-gpus}
spec:
  spec:
    devices:
      requests: [{name: gpus, exactly: {deviceClassName: gpu.example.com, count: 4}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  annotations:
    berth.dev/arrival: 0s
    berth.dev/duration: 6h
    scheduling.volcano.sh/queue-name: research
spec:
  parallelism: 4
  template:
    spec:
      schedulerName: berth
      restartPolicy: Never
      resourceClaims: [{name: gpus, resourceClaimTemplateName: four-gpus}]
      containers: [{name: main, image: busybox, resources: {claims: [{name: gpus}]}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: release
  annotations:
    berth.dev/arrival: 1h40m
    berth.dev/duration: 2h
    berth.dev/min-member: "3"
    scheduling.volcano.sh/queue-name: product
spec:
  parallelism: 3
  template:
    spec:
      schedulerName: berth
      restartPolicy: Never
      resourceClaims: [{name: gpus, resourceClaimTemplateName: four-gpus}]
      containers: [{name: main, image: busybox, resources: {claims: [{name: gpus}]}}]
