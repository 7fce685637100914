# The hardware of `berth sandbox up`, for trying the examples with no cluster:
#
#   berth plan -f examples/offline/nodes.yaml -f examples
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: gpu.example.com
spec:
  extendedResourceName: nvidia.com/gpu
  selectors:
    - cel:
        expression: device.driver == "gpu.example.com"
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-node-0
  labels: {kubernetes.io/hostname: gpu-node-0}
status:
  allocatable: {cpu: "96", memory: 1Ti, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata:
  name: gpu-node-0
spec:
  driver: gpu.example.com
  nodeName: gpu-node-0
  pool: {name: gpu-node-0, generation: 1, resourceSliceCount: 1}
  devices:
    - {name: gpu-0, attributes: {model: {string: H100}}, capacity: {memory: {value: 80Gi}}}
    - {name: gpu-1, attributes: {model: {string: H100}}, capacity: {memory: {value: 80Gi}}}
    - {name: gpu-2, attributes: {model: {string: H100}}, capacity: {memory: {value: 80Gi}}}
    - {name: gpu-3, attributes: {model: {string: H100}}, capacity: {memory: {value: 80Gi}}}
    - {name: gpu-4, attributes: {model: {string: H100}}, capacity: {memory: {value: 80Gi}}}
    - {name: gpu-5, attributes: {model: {string: H100}}, capacity: {memory: {value: 80Gi}}}
    - {name: gpu-6, attributes: {model: {string: H100}}, capacity: {memory: {value: 80Gi}}}
    - {name: gpu-7, attributes: {model: {string: H100}}, capacity: {memory: {value: 80Gi}}}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-node-1
  labels: {kubernetes.io/hostname: gpu-node-1}
status:
  allocatable: {cpu: "96", memory: 1Ti, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata:
  name: gpu-node-1
spec:
  driver: gpu.example.com
  nodeName: gpu-node-1
  pool: {name: gpu-node-1, generation: 1, resourceSliceCount: 1}
  devices:
    - {name: gpu-0, attributes: {model: {string: A100}}, capacity: {memory: {value: 40Gi}}}
    - {name: gpu-1, attributes: {model: {string: A100}}, capacity: {memory: {value: 40Gi}}}
    - {name: gpu-2, attributes: {model: {string: A100}}, capacity: {memory: {value: 40Gi}}}
    - {name: gpu-3, attributes: {model: {string: A100}}, capacity: {memory: {value: 40Gi}}}
    - {name: gpu-4, attributes: {model: {string: A100}}, capacity: {memory: {value: 40Gi}}}
    - {name: gpu-5, attributes: {model: {string: A100}}, capacity: {memory: {value: 40Gi}}}
    - {name: gpu-6, attributes: {model: {string: A100}}, capacity: {memory: {value: 40Gi}}}
    - {name: gpu-7, attributes: {model: {string: A100}}, capacity: {memory: {value: 40Gi}}}
