# Two queues with ceilings. A queue never holds more than its capability, however idle the cluster is.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: research
spec:
  dra:
    capability:
      gpu.example.com: # A DeviceClass.
        count: 8
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: production
spec:
  capability:
    cpu: "128"
    deviceclass/gpu.example.com: "16" # The same kind of limit as above, in its other spelling.
