# PyTorch on two nodes. It saves its work on notice, and resumes after an eviction or the loss of a node.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ddp
---
# To say that it has saved. RBAC cannot limit a pod to itself.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ddp
rules:
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ddp
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ddp}
subjects:
  - {kind: ServiceAccount, name: ddp}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ddp
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: ddp
spec:
  plugins:
    pytorch: []
  policies:
    - events: [PodFailed, PodEvicted]
      action: RestartJob
  volumes:
    - {mountPath: /checkpoints, volumeClaimName: ddp}
  tasks:
    - name: master
      replicas: 1
      template: &pod
        metadata:
          annotations:
            berth.dev/eviction-notice: 5m
        spec:
          serviceAccountName: ddp
          restartPolicy: Never
          terminationGracePeriodSeconds: 5 # It has saved by then.
          containers:
            - name: main
              image: pytorch/pytorch
              command: [python, /code/ddp.py]
              env:
                - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
              resources:
                limits: {nvidia.com/gpu: "1"}
              volumeMounts:
                - {name: code, mountPath: /code}
                - {name: pod, mountPath: /etc/pod}
          volumes:
            - {name: code, configMap: {name: ddp}}
            - name: pod
              downwardAPI:
                items:
                  - path: evict-at
                    fieldRef: {fieldPath: "metadata.annotations['berth.dev/evict-at']"}
    - name: worker
      replicas: 1
      template: *pod
