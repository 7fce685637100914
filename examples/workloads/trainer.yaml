# What Kubeflow Trainer and JobSet write for a TrainJob of two nodes whose runtime has podGroupPolicy.volcano and the
# annotation scheduling.volcano.sh/queue-name: team. The runtime's pod template must set schedulerName itself.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: llm
spec:
  queue: team
  minMember: 2
  minResources: {cpu: "8", nvidia.com/gpu: "4"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: llm-node-0
  labels:
    jobset.sigs.k8s.io/jobset-name: llm
    jobset.sigs.k8s.io/replicatedjob-name: node
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels:
        jobset.sigs.k8s.io/jobset-name: llm
        jobset.sigs.k8s.io/replicatedjob-name: node
      annotations:
        scheduling.k8s.io/group-name: llm
    spec:
      schedulerName: volcano
      restartPolicy: OnFailure
      subdomain: llm
      containers:
        - name: node
          image: pytorch/pytorch:2.7.1-cuda12.8-cudnn9-runtime
          command: [sleep, "3600"]
          resources:
            requests: {cpu: "4"}
            limits: {nvidia.com/gpu: 2}
