# Its queue allows twelve GPUs, but no node has that many, so this pod can never start. It says so, and blocks nobody.
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata:
  name: giant
spec:
  devices:
    requests:
      - name: gpus
        exactly:
          deviceClassName: gpu.example.com
          count: 12
---
apiVersion: v1
kind: Pod
metadata:
  name: giant
  annotations:
    scheduling.volcano.sh/queue-name: production # A pod without a PodGroup names its queue itself.
spec:
  schedulerName: berth
  resourceClaims:
    - name: gpus
      resourceClaimName: giant
  containers:
    - name: main
      image: busybox
      command: [sleep, "3600"]
      resources:
        claims: [{name: gpus}]
