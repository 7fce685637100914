apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobflows.flow.volcano.sh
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
    kind: JobFlow
    listKind: JobFlowList
    singular: jobflow
    plural: jobflows
    shortNames: [jf]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Status, type: string, jsonPath: .status.state.phase}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Runs Volcano Jobs in an order, each made from a JobTemplate.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The steps.
              type: object
              required: [flows]
              properties:
                jobRetainPolicy:
                  description: Whether the Jobs are kept, the default, or deleted once all have completed.
                  type: string
                  enum: [retain, delete]
                flows:
                  description: Each becomes the Job FLOW-NAME.
                  type: array
                  minItems: 1
                  maxItems: 1024
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties:
                      name:
                        description: A JobTemplate in this namespace.
                        type: string
                        minLength: 1
                        maxLength: 253
                      dependsOn:
                        description: What it waits for.
                        type: object
                        properties:
                          targets:
                            description: The steps that must all have completed.
                            type: array
                            items: {type: string}
                          probe:
                            description: Stored and not read, as in Volcano.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                      patch:
                        description: Changes to the template, for this flow alone.
                        type: object
                        properties:
                          jobSpec:
                            description: Part of a Job's spec. Tasks and containers are matched by name.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
            status:
              description: How far it has come.
              type: object
              properties:
                state:
                  description: The flow as a whole.
                  type: object
                  properties:
                    phase: {description: "Pending, Running, Succeed or Failed.", type: string}
                pendingJobs: {description: The Jobs that have not started., type: array, items: {type: string}}
                runningJobs: {description: The Jobs that run., type: array, items: {type: string}}
                completedJobs: {description: The Jobs that have completed., type: array, items: {type: string}}
                failedJobs: {description: The Jobs that have failed., type: array, items: {type: string}}
                terminatedJobs: {description: The Jobs that were terminated., type: array, items: {type: string}}
                unKnowJobs: {description: The Jobs that are aborted., type: array, items: {type: string}}
                conditions:
                  description: By Job - its phase, createTime, runningDuration and taskStatusCount.
                  type: object
                  additionalProperties:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                jobStatusList:
                  description: For each Job - its name, state, start, end, restarts and latest phases.
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
