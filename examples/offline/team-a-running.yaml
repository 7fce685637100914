# The cluster once team A has borrowed every GPU, cut down from `kubectl get pods,resourceclaims -o yaml`:
#
#   berth plan -f examples/offline -f examples/sharing/1-queues.yaml -f examples/sharing/3-team-b.yaml
apiVersion: v1
kind: Pod
metadata:
  name: team-a-0
  uid: team-a-0
  annotations: {scheduling.volcano.sh/queue-name: team-a}
spec:
  schedulerName: berth
  nodeName: gpu-node-0
  resourceClaims: [{name: gpus, resourceClaimName: team-a-0}]
  containers: [{name: main, image: busybox}]
status: {phase: Running}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: team-a-0}
spec: {devices: {requests: [{name: gpus, exactly: {deviceClassName: gpu.example.com, count: 4}}]}}
status:
  reservedFor: [{resource: pods, name: team-a-0, uid: team-a-0}]
  allocation:
    devices:
      results:
        - {request: gpus, driver: gpu.example.com, pool: gpu-node-0, device: gpu-0}
        - {request: gpus, driver: gpu.example.com, pool: gpu-node-0, device: gpu-1}
        - {request: gpus, driver: gpu.example.com, pool: gpu-node-0, device: gpu-2}
        - {request: gpus, driver: gpu.example.com, pool: gpu-node-0, device: gpu-3}
---
apiVersion: v1
kind: Pod
metadata:
  name: team-a-1
  uid: team-a-1
  annotations: {scheduling.volcano.sh/queue-name: team-a}
spec:
  schedulerName: berth
  nodeName: gpu-node-0
  resourceClaims: [{name: gpus, resourceClaimName: team-a-1}]
  containers: [{name: main, image: busybox}]
status: {phase: Running}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: team-a-1}
spec: {devices: {requests: [{name: gpus, exactly: {deviceClassName: gpu.example.com, count: 4}}]}}
status:
  reservedFor: [{resource: pods, name: team-a-1, uid: team-a-1}]
  allocation:
    devices:
      results:
        - {request: gpus, driver: gpu.example.com, pool: gpu-node-0, device: gpu-4}
        - {request: gpus, driver: gpu.example.com, pool: gpu-node-0, device: gpu-5}
        - {request: gpus, driver: gpu.example.com, pool: gpu-node-0, device: gpu-6}
        - {request: gpus, driver: gpu.example.com, pool: gpu-node-0, device: gpu-7}
---
apiVersion: v1
kind: Pod
metadata:
  name: team-a-2
  uid: team-a-2
  annotations: {scheduling.volcano.sh/queue-name: team-a}
spec:
  schedulerName: berth
  nodeName: gpu-node-1
  resourceClaims: [{name: gpus, resourceClaimName: team-a-2}]
  containers: [{name: main, image: busybox}]
status: {phase: Running}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: team-a-2}
spec: {devices: {requests: [{name: gpus, exactly: {deviceClassName: gpu.example.com, count: 4}}]}}
status:
  reservedFor: [{resource: pods, name: team-a-2, uid: team-a-2}]
  allocation:
    devices:
      results:
        - {request: gpus, driver: gpu.example.com, pool: gpu-node-1, device: gpu-0}
        - {request: gpus, driver: gpu.example.com, pool: gpu-node-1, device: gpu-1}
        - {request: gpus, driver: gpu.example.com, pool: gpu-node-1, device: gpu-2}
        - {request: gpus, driver: gpu.example.com, pool: gpu-node-1, device: gpu-3}
---
apiVersion: v1
kind: Pod
metadata:
  name: team-a-3
  uid: team-a-3
  annotations: {scheduling.volcano.sh/queue-name: team-a}
spec:
  schedulerName: berth
  nodeName: gpu-node-1
  resourceClaims: [{name: gpus, resourceClaimName: team-a-3}]
  containers: [{name: main, image: busybox}]
status: {phase: Running}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: team-a-3}
spec: {devices: {requests: [{name: gpus, exactly: {deviceClassName: gpu.example.com, count: 4}}]}}
status:
  reservedFor: [{resource: pods, name: team-a-3, uid: team-a-3}]
  allocation:
    devices:
      results:
        - {request: gpus, driver: gpu.example.com, pool: gpu-node-1, device: gpu-4}
        - {request: gpus, driver: gpu.example.com, pool: gpu-node-1, device: gpu-5}
        - {request: gpus, driver: gpu.example.com, pool: gpu-node-1, device: gpu-6}
        - {request: gpus, driver: gpu.example.com, pool: gpu-node-1, device: gpu-7}
