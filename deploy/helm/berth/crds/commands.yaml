apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: commands.bus.volcano.sh
  labels:
    app.kubernetes.io/part-of: berth
  annotations:
    # Deleting a CRD deletes its objects, so neither Helm, Argo CD nor Flux may.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: bus.volcano.sh
  scope: Namespaced
  names:
    kind: Command
    listKind: CommandList
    singular: command
    plural: commands
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Action, type: string, jsonPath: .action}
        - {name: Target, type: string, jsonPath: .target.name}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: An order for a Job or a Queue. It is obeyed once, and then deleted.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            action:
              description: >-
                For a Job: AbortJob, ResumeJob, RestartJob, TerminateJob or CompleteJob. For a Queue: OpenQueue or
                CloseQueue.
              type: string
            target:
              description: The Queue, or the Job in the same namespace.
              type: object
              x-kubernetes-map-type: atomic
              required: [apiVersion, kind, name]
              properties:
                apiVersion:
                  description: batch.volcano.sh/v1alpha1 or scheduling.volcano.sh/v1beta1.
                  type: string
                kind:
                  description: Job or Queue.
                  type: string
                name:
                  description: Its name.
                  type: string
                uid:
                  description: If given, a later object of the same name is not meant.
                  type: string
                controller:
                  description: Not read.
                  type: boolean
                blockOwnerDeletion:
                  description: Not read.
                  type: boolean
            reason:
              description: Why, in one word for programs.
              type: string
            message:
              description: Why, for people. It is shown in the Job's status.
              type: string
