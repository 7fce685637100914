# A Job that asks for five minutes' notice before an eviction, and saves its work in that time.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: train
---
# RBAC cannot limit a pod to itself, so this lets it patch any pod of the namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: train
rules:
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: train
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: train}
subjects:
  - {kind: ServiceAccount, name: train}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: train
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  podReplacementPolicy: Failed # The next pod starts only once the last has stopped.
  template:
    metadata:
      annotations:
        berth.dev/eviction-notice: 5m
        berth.dev/movable: "true"
    spec:
      schedulerName: berth
      serviceAccountName: train
      restartPolicy: Never
      containers:
        - name: main
          image: python:3.12-slim
          command: [python, /code/train.py]
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          resources:
            limits: {nvidia.com/gpu: "1"}
          volumeMounts:
            - {name: code, mountPath: /code}
            - {name: pod, mountPath: /etc/pod}
            - {name: checkpoints, mountPath: /checkpoints}
      volumes:
        - {name: code, configMap: {name: train}}
        - {name: checkpoints, persistentVolumeClaim: {claimName: train}}
        - name: pod
          downwardAPI:
            items:
              - path: evict-at
                fieldRef: {fieldPath: "metadata.annotations['berth.dev/evict-at']"}
