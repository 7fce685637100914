# The queue that every example in this folder names.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: team
spec:
  capability:
    cpu: "16"
    nvidia.com/gpu: "4"
    deviceclass/gpu.example.com: "4"
