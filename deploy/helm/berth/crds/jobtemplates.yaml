apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobtemplates.flow.volcano.sh
  labels:
    app.kubernetes.io/part-of: berth
  annotations:
    # Deleting a CRD deletes its objects, so neither Helm, Argo CD nor Flux may.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: flow.volcano.sh
  scope: Namespaced
  names:
    kind: JobTemplate
    listKind: JobTemplateList
    singular: jobtemplate
    plural: jobtemplates
    shortNames: [jt]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Queue, type: string, jsonPath: .spec.queue}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: The spec of a Job, which JobFlows name as a step.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The same as in jobs.batch.volcano.sh.
              type: object
              required: [tasks]
              x-kubernetes-validations:
                - rule: >-
                    !has(self.minAvailable) ||
                    self.minAvailable <= self.tasks.map(t, has(t.replicas) ? t.replicas : 0).sum()
                  message: minAvailable must not be above the replicas of all tasks
              properties:
                schedulerName:
                  description: The scheduler of its pods; volcano by default. berth runs the Jobs that name it.
                  type: string
                queue:
                  description: The Queue that it is charged to; default by default.
                  type: string
                  maxLength: 253
                priorityClassName:
                  description: Orders it within its queue, and goes to the pods that name no class.
                  type: string
                  maxLength: 253
                minAvailable:
                  description: How many pods must fit before any starts; by default, the sum over the tasks.
                  type: integer
                  format: int32
                  minimum: 0
                minSuccess:
                  description: It is Completed as soon as this many pods have succeeded.
                  type: integer
                  format: int32
                  minimum: 1
                maxRetry:
                  description: It is Failed when its restarts would reach this number; 3 by default.
                  type: integer
                  format: int32
                  minimum: 0
                ttlSecondsAfterFinished:
                  description: It is deleted this long after it is Completed, Failed or Terminated; by default, never.
                  type: integer
                  format: int32
                  minimum: 0
                runningEstimate:
                  description: How long it will run, such as 2h, which lets it use room that is reserved for later.
                  type: string
                networkTopology: &topology
                  description: How close together in the network the pods must be.
                  type: object
                  properties:
                    mode:
                      description: hard, the default, waits for such a place; soft only prefers one.
                      type: string
                      enum: [hard, soft]
                    highestTierAllowed:
                      description: All the pods go under one HyperNode of at most this tier.
                      type: integer
                      minimum: 0
                    highestTierName:
                      description: The same limit, as the name of a tier.
                      type: string
                      maxLength: 253
                plugins:
                  description: The arguments of each plugin, by name - env, svc, ssh, pytorch, mpi, tensorflow or ray.
                  type: object
                  additionalProperties:
                    type: array
                    nullable: true
                    items: {type: string}
                policies: &policies
                  description: What to do when something happens. A task's come before the Job's, and the first match wins.
                  type: array
                  items:
                    type: object
                    required: [action]
                    properties:
                      event: &event
                        description: What happens.
                        type: string
                        enum: ["*", PodFailed, PodEvicted, PodPending, TaskCompleted, TaskFailed, Unknown, JobUpdated]
                      events:
                        description: Any of several events.
                        type: array
                        items: *event
                      exitCode:
                        description: In place of events - a pod fails, and its first container has this exit code.
                        type: integer
                        format: int32
                      action:
                        description: What to do.
                        type: string
                        enum:
                          - RestartJob
                          - RestartTask
                          - RestartPartition
                          - RestartPod
                          - AbortJob
                          - ResumeJob
                          - TerminateJob
                          - CompleteJob
                          - SyncJob
                      timeout:
                        description: How long to wait first, such as 5m. Nothing is done if the pod runs by then.
                        type: string
                volumes:
                  description: Volume claims that every container mounts.
                  type: array
                  items:
                    type: object
                    required: [mountPath]
                    properties:
                      mountPath:
                        description: Where.
                        type: string
                      volumeClaimName:
                        description: A PersistentVolumeClaim that the Job waits for.
                        type: string
                      volumeClaim:
                        description: Or the spec of one that is made for the Job, and goes with it.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                tasks:
                  description: The kinds of pod.
                  type: array
                  minItems: 1
                  maxItems: 1024
                  items:
                    type: object
                    required: [template]
                    x-kubernetes-validations:
                      - rule: '!has(self.minAvailable) || self.minAvailable <= (has(self.replicas) ? self.replicas : 0)'
                        message: minAvailable must not be above replicas
                    properties:
                      name:
                        description: Its pods are called JOB-NAME-INDEX. By default, "default" and its place in the list.
                        type: string
                      replicas:
                        description: How many pods it has. This can be changed while the Job runs.
                        type: integer
                        format: int32
                        minimum: 0
                      minAvailable:
                        description: How many of them must start together, and succeed; by default, all.
                        type: integer
                        format: int32
                        minimum: 0
                      maxRetry:
                        description: This many container restarts are the event TaskFailed; 3 by default, -1 for never.
                        type: integer
                        format: int32
                      policies: *policies
                      topologyPolicy:
                        description: The NUMA policy that its nodes must have.
                        type: string
                        enum: ["", none, best-effort, restricted, single-numa-node]
                      dependsOn:
                        description: Its pods are made once other tasks have their minAvailable pods ready or succeeded.
                        type: object
                        properties:
                          name:
                            description: Those tasks.
                            type: array
                            items: {type: string}
                          iteration:
                            description: Whether it waits for all of them, the default, or for any.
                            type: string
                            enum: ["", any, all]
                      partitionPolicy:
                        description: Divides its pods into partitions, each of which is placed whole.
                        type: object
                        required: [totalPartitions, partitionSize]
                        properties:
                          totalPartitions:
                            description: How many there are. Times partitionSize, this must be replicas.
                            type: integer
                            format: int32
                            minimum: 1
                          partitionSize:
                            description: The pods in each.
                            type: integer
                            format: int32
                            minimum: 1
                          minPartitions:
                            description: How many of them the Job needs in order to start.
                            type: integer
                            format: int32
                            minimum: 0
                          networkTopology: *topology
                      template:
                        description: A pod template. The API server checks it when the Job is admitted.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
            status:
              description: What has been made of it.
              type: object
              properties:
                jobDependsOnList:
                  description: The Jobs.
                  type: array
                  items: {type: string}
