# Open MPI: the master starts one rank on each worker over SSH, and the ranks work out pi.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: pi
spec:
  plugins:
    mpi: []
  policies:
    - events: [PodFailed, PodEvicted]
      action: RestartJob
  tasks:
    - name: master
      replicas: 1
      policies:
        - event: TaskCompleted
          action: CompleteJob
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: &image example.com/openmpi # Yours, with Open MPI, mpi4py, ssh and sshd.
              command:
                - sh
                - -c
                - |
                  for host in $(cat /etc/volcano/worker.host); do
                    until ssh "$host" true; do sleep 1; done
                  done
                  mpirun --allow-run-as-root --host "$MPI_HOST" python3 -c "$0"
                - |
                  from mpi4py.MPI import COMM_WORLD as world, Get_processor_name
                  n = 100_000
                  pi = world.reduce(sum(4 / (1 + ((i + 0.5) / n) ** 2) for i in range(world.rank, n, world.size)) / n)
                  hosts = world.gather(Get_processor_name())
                  if world.rank == 0:
                      print(f"pi is {pi:.8f}, from", *hosts)
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: *image
              command:
                - sh
                - -c
                - |
                  mkdir -p /run/sshd && ssh-keygen -q -N '' -t ed25519 -f /run/host-key
                  exec $(command -v sshd) -D -e -h /run/host-key
              resources:
                limits: {nvidia.com/gpu: "1"}
