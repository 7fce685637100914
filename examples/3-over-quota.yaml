# This gang needs four GPUs, and ten are idle. But pretrain holds six of the eight that research may have, so the gang
# waits, holding nothing. Delete the Job pretrain and it starts.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: sweep
spec:
  minMember: 2
  queue: research
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: sweep
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: gpu.example.com
            count: 2
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    metadata:
      annotations:
        scheduling.k8s.io/group-name: sweep # Joins the PodGroup.
    spec:
      schedulerName: berth
      restartPolicy: Never
      resourceClaims:
        - name: gpus
          resourceClaimTemplateName: sweep
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources:
            requests: {cpu: "8", memory: 32Gi}
            claims: [{name: gpus}]
