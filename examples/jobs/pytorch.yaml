# A Volcano Job: one master and two workers with two GPUs each, which find each other through the pytorch plugin.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: finetune
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly: {deviceClassName: gpu.example.com, count: 2}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: finetune
spec:
  plugins:
    pytorch: []
  policies:
    - events: [PodFailed, PodEvicted]
      action: RestartJob
  ttlSecondsAfterFinished: 600
  tasks:
    - name: master
      replicas: 1
      policies:
        - event: TaskCompleted
          action: CompleteJob
      template:
        metadata:
          annotations:
            berth.dev/run-for: 5s # The sandbox's nodes run nothing, and end the pod after this time.
        spec: &pod
          restartPolicy: Never
          resourceClaims:
            - name: gpus
              resourceClaimTemplateName: finetune
          containers:
            - name: main
              image: busybox
              command: [sh, -c, 'echo "rank $RANK of $WORLD_SIZE, master $MASTER_ADDR"; sleep 60']
              resources:
                requests: {cpu: "8", memory: 32Gi}
                claims: [{name: gpus}]
    - name: worker
      replicas: 2
      template:
        spec: *pod
