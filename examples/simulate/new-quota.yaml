# Moves four GPUs of quota from research to product.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: research}
spec:
  deserved: {deviceclass/gpu.example.com: "4"}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: product}
spec:
  deserved: {deviceclass/gpu.example.com: "12"}
