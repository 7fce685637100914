# Team B asks for the eight GPUs that it deserves. berth evicts two of team A's pods, and no more, to make room.
# Their replacements wait until team B is done.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: team-b
spec:
  minMember: 2
  queue: team-b
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: team-b
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: gpu.example.com
            count: 4
---
apiVersion: batch/v1
kind: Job
metadata:
  name: team-b
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    metadata:
      annotations:
        scheduling.k8s.io/group-name: team-b # Joins the PodGroup.
    spec:
      schedulerName: berth
      restartPolicy: Never
      resourceClaims:
        - name: gpus
          resourceClaimTemplateName: team-b
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources:
            requests: {cpu: "8", memory: 32Gi}
            claims: [{name: gpus}]
