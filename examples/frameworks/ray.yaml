# A Ray cluster without KubeRay. The plugin starts the head and the workers, and the Job ends with its driver.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: squares
spec:
  plugins:
    ray: []
  policies:
    - events: [PodFailed, PodEvicted]
      action: RestartJob
  tasks:
    - name: head
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 5
          containers:
            - name: head
              image: &image rayproject/ray:2.54.0
              readinessProbe: # This port opens last. The dashboard answers before the head can run anything.
                tcpSocket: {port: 10001}
                periodSeconds: 2
    - name: worker
      replicas: 2
      dependsOn: {name: [head]}
      template:
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 5
          containers:
            - name: worker
              image: *image
              resources:
                limits: {nvidia.com/gpu: "1"}
    - name: driver
      replicas: 1
      dependsOn: {name: [worker]}
      policies:
        - event: TaskCompleted
          action: CompleteJob
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: driver
              image: *image
              command: [ray, job, submit, "--address=http://$(VC_HEAD_HOSTS):8265", --, python, -c]
              args:
                - |
                  import ray, socket, time
                  ray.init()
                  while len(ray.nodes()) < 3:
                      time.sleep(1)
                  square = ray.remote(lambda n: (n * n, socket.gethostname()))
                  nodes = [f"node:{node['NodeManagerAddress']}" for node in ray.nodes()]
                  tasks = [square.options(resources={nodes[n % 3]: 0.5}).remote(n) for n in range(1, 101)]
                  squares, hosts = zip(*ray.get(tasks))
                  print(f"the sum is {sum(squares)}, from", *sorted(set(hosts)))
