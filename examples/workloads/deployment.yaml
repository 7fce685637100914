# Replicas that start one by one, as far as the queue's ceiling goes: four of these five.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: serve
  annotations:
    scheduling.volcano.sh/queue-name: team
spec:
  replicas: 5
  selector:
    matchLabels: {app: serve}
  template:
    metadata:
      labels: {app: serve}
    spec:
      schedulerName: berth
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources:
            limits: {nvidia.com/gpu: 1}
