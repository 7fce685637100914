# What KubeRay, run with --batch-scheduler=volcano, writes for a RayJob with the label volcano.sh/queue-name: team and
# Ray's autoscaler on. The head and the fewest workers are the gang. The submitter comes once they run, and minResources
# keeps room for it. Workers that Ray adds later are elastic.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: ray-rl-pg
spec:
  queue: team
  minMember: 2
  minResources: {cpu: 6500m, memory: 200Mi, nvidia.com/gpu: "2"}
  subGroupPolicy:
    - name: headgroup
      subGroupSize: 1
      minSubGroups: 1
      labelSelector:
        matchLabels: {ray.io/group: headgroup}
      matchLabelKeys: [ray.io/group]
    - name: gpu
      subGroupSize: 1
      minSubGroups: 1
      labelSelector:
        matchLabels: {ray.io/group: gpu}
      matchLabelKeys: [ray.io/worker-group-replica-index]
status:
  phase: Pending
---
apiVersion: v1
kind: Pod
metadata:
  name: rl-head
  labels:
    ray.io/cluster: rl
    ray.io/node-type: head
    ray.io/group: headgroup
    volcano.sh/queue-name: team
  annotations:
    scheduling.k8s.io/group-name: ray-rl-pg
    volcano.sh/task-spec: headgroup
spec:
  schedulerName: volcano
  containers:
    - name: ray-head
      image: rayproject/ray:2.46.0
      resources: {requests: {cpu: "2"}}
---
apiVersion: v1
kind: Pod
metadata:
  name: rl-gpu-worker-0
  labels:
    ray.io/cluster: rl
    ray.io/node-type: worker
    ray.io/group: gpu
    ray.io/worker-group-replica-index: "0"
    volcano.sh/queue-name: team
  annotations:
    scheduling.k8s.io/group-name: ray-rl-pg
    volcano.sh/task-spec: gpu
spec:
  schedulerName: volcano
  containers:
    - name: ray-worker
      image: rayproject/ray:2.46.0
      resources: {requests: {cpu: "4"}, limits: {nvidia.com/gpu: 2}}
---
apiVersion: v1
kind: Pod
metadata:
  name: rl-submitter
  labels:
    volcano.sh/queue-name: team
  annotations:
    scheduling.k8s.io/group-name: ray-rl-pg
    volcano.sh/task-spec: submittergroup
spec:
  schedulerName: volcano
  restartPolicy: Never
  containers:
    - name: ray-job-submitter
      image: rayproject/ray:2.46.0
      resources: {requests: {cpu: 500m, memory: 200Mi}}
