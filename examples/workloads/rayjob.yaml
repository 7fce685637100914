# A RayJob that has no cluster until its queue admits it. It needs KubeRay, with or without --batch-scheduler=volcano.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: tune
  labels:
    volcano.sh/queue-name: team
spec:
  suspend: true # berth sets this to false.
  shutdownAfterJobFinishes: true # KubeRay suspends no RayJob without it.
  entrypoint: python -c "import ray; ray.init(); print(ray.cluster_resources())"
  rayClusterSpec:
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray-head
              image: rayproject/ray:2.46.0
              resources:
                requests: {cpu: "2"}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: rayproject/ray:2.46.0
                resources:
                  requests: {cpu: "4"}
                  limits: {nvidia.com/gpu: 2}
