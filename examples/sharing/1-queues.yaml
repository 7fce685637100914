# Each team deserves half of the sandbox's 16 GPUs. With no ceiling, either may borrow what the other leaves idle.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: team-a
spec:
  deserved:
    deviceclass/gpu.example.com: "8"
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: team-b
spec:
  deserved:
    deviceclass/gpu.example.com: "8"
