apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cronjobs.batch.volcano.sh
  labels:
    app.kubernetes.io/part-of: berth
  annotations:
    # Deleting a CRD deletes its objects, so neither Helm, Argo CD nor Flux may.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: batch.volcano.sh
  scope: Namespaced
  names:
    kind: CronJob
    listKind: CronJobList
    singular: cronjob
    plural: cronjobs
    shortNames: [cronvcjob, cronvj]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Schedule, type: string, jsonPath: .spec.schedule}
        - {name: Timezone, type: string, jsonPath: .spec.timeZone}
        - {name: Suspend, type: boolean, jsonPath: .spec.suspend}
        - {name: Last, type: date, jsonPath: .status.lastScheduleTime}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Makes a Volcano Job at set times.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: What to run, and when.
              type: object
              required: [schedule, jobTemplate]
              properties:
                schedule:
                  description: Minute, hour, day of the month, month and day of the week; or a word such as @daily.
                  type: string
                  maxLength: 1024
                timeZone:
                  description: Such as Europe/Paris; UTC by default.
                  type: string
                  maxLength: 64
                concurrencyPolicy:
                  description: What happens if an earlier Job has not finished; Allow by default.
                  type: string
                  enum: [Allow, Forbid, Replace]
                suspend:
                  description: Starts no more Jobs.
                  type: boolean
                startingDeadlineSeconds:
                  description: A run that is later than this is left out; by default, none is.
                  type: integer
                  format: int64
                  minimum: 0
                successfulJobsHistoryLimit:
                  description: How many Completed Jobs are kept; 3 by default.
                  type: integer
                  format: int32
                  minimum: 0
                failedJobsHistoryLimit:
                  description: How many Failed or Terminated Jobs are kept; 1 by default.
                  type: integer
                  format: int32
                  minimum: 0
                jobTemplate:
                  description: The Job.
                  type: object
                  required: [spec]
                  properties:
                    metadata:
                      description: Its labels and annotations. The rest is not read.
                      type: object
                      properties:
                        labels: {description: Its labels., type: object, additionalProperties: {type: string}}
                        annotations: {description: Its annotations., type: object, additionalProperties: {type: string}}
                        name: {description: Not read., type: string}
                        namespace: {description: Not read., type: string}
                        finalizers: {description: Not read., type: array, items: {type: string}}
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
              description: What it has run.
              type: object
              properties:
                active:
                  description: The Jobs that have not finished.
                  type: array
                  items:
                    type: object
                    properties:
                      apiVersion: {type: string}
                      kind: {type: string}
                      namespace: {description: The Job's namespace., type: string}
                      name: {description: Its name., type: string}
                      uid: {description: Its uid., type: string}
                      resourceVersion: {description: Written by Volcano alone., type: string}
                      fieldPath: {description: Not used., type: string}
                lastScheduleTime: {description: When the latest run was due., type: string, format: date-time}
                lastSuccessfulTime: {description: When a Job last completed., type: string, format: date-time}
