# One of the sandbox's nodes is down for four hours.
apiVersion: berth.dev/v1alpha1
kind: Reservation
metadata:
  name: firmware
spec:
  nodeSelector:
    matchLabels: {kubernetes.io/hostname: gpu-node-0}
  start: "2030-03-05T09:00:00Z"
  end: "2030-03-05T13:00:00Z"
---
# The queue research has any one node to itself that day. It gets the other one.
apiVersion: berth.dev/v1alpha1
kind: Reservation
metadata:
  name: deadline
spec:
  nodeSelector:
    matchLabels: {}
  nodes: 1
  queues: [research]
  start: "2030-03-05T00:00:00Z"
  end: "2030-03-06T00:00:00Z"
