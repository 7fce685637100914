apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.volcano.sh
  labels:
    app.kubernetes.io/part-of: berth
  annotations:
    # Deleting a CRD deletes its objects, so neither Helm, Argo CD nor Flux may.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: scheduling.volcano.sh
  scope: Namespaced
  names:
    kind: PodGroup
    listKind: PodGroupList
    singular: podgroup
    plural: podgroups
    shortNames: [pg, podgroup-v1beta1]
  versions:
    - name: v1beta1
      served: true
      storage: true
      # No status subresource: Volcano's has none, and its clients write status on the object itself.
      additionalPrinterColumns:
        - {name: Status, type: string, jsonPath: .status.phase}
        - {name: MinMember, type: integer, jsonPath: .spec.minMember}
        - {name: Runnings, type: integer, jsonPath: .status.running}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Queue, type: string, jsonPath: .spec.queue}
        - name: Message
          type: string
          priority: 1
          jsonPath: .status.conditions[?(@.status=="True")].message
      schema:
        openAPIV3Schema:
          description: >-
            A gang: pods that start together or not at all. A pod joins one in its own namespace through the
            annotation scheduling.k8s.io/group-name.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: What the gang needs in order to start.
              type: object
              properties:
                minMember:
                  description: How many pods must fit before any is placed. Pods beyond this number are elastic.
                  type: integer
                  format: int32
                  minimum: 0
                minTaskMember:
                  description: >-
                    The same minimum for each role. A pod's role is its annotation, or else its label,
                    volcano.sh/task-spec.
                  type: object
                  additionalProperties: {type: integer, format: int32, minimum: 0}
                minResources:
                  description: Room that is held for the gang once it is admitted, even before its pods exist.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf: [{type: integer}, {type: string}]
                    minimum: 0
                    pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$'
                queue:
                  description: The Queue that the gang is charged to.
                  type: string
                  default: default
                  maxLength: 253
                priorityClassName:
                  description: The PriorityClass that orders the gang within its queue.
                  type: string
                  maxLength: 253
                networkTopology: &topology
                  description: How close together in the network the pods must be.
                  type: object
                  properties:
                    mode:
                      description: hard waits for such a place; soft only prefers one.
                      type: string
                      enum: [hard, soft]
                      default: hard
                    highestTierAllowed:
                      description: All the pods go under one HyperNode of at most this tier.
                      type: integer
                      minimum: 0
                    highestTierName:
                      description: The same limit, as the name of a tier.
                      type: string
                      maxLength: 253
                  x-kubernetes-validations:
                    - rule: '!has(self.highestTierAllowed) || !has(self.highestTierName) || self.highestTierName == ""'
                      message: give highestTierAllowed or highestTierName, not both
                subGroupPolicy:
                  description: Divides the pods into subgroups, each of which is placed whole or not at all.
                  type: array
                  maxItems: 1024
                  items:
                    type: object
                    properties:
                      name:
                        description: Names this policy in messages.
                        type: string
                      labelSelector:
                        description: The pods that this policy covers.
                        type: object
                        x-kubernetes-map-type: atomic
                        properties:
                          matchLabels:
                            description: Labels that a pod must have, with these values.
                            type: object
                            additionalProperties: {type: string}
                          matchExpressions:
                            description: Conditions on a pod's labels, all of which must hold.
                            type: array
                            items:
                              type: object
                              required: [key, operator]
                              properties:
                                key:
                                  description: The label.
                                  type: string
                                operator:
                                  description: How the label is compared with the values.
                                  type: string
                                  enum: [In, NotIn, Exists, DoesNotExist]
                                values:
                                  description: For In and NotIn.
                                  type: array
                                  items: {type: string}
                      matchLabelKeys:
                        description: Pods with equal values for these labels form one subgroup.
                        type: array
                        items: {type: string}
                      subGroupSize:
                        description: How many pods a subgroup needs.
                        type: integer
                        format: int32
                        minimum: 1
                        default: 1
                      minSubGroups:
                        description: How many complete subgroups the gang needs.
                        type: integer
                        format: int32
                        minimum: 0
                        default: 0
                      networkTopology: *topology
            status:
              description: What the scheduler last saw.
              type: object
              properties:
                phase:
                  description: >-
                    Pending (not admitted), Inqueue (admitted), Running (the minimum is placed), Completed, or Unknown
                    (partly running, and the rest cannot be placed).
                  type: string
                running:
                  description: Pods that are running.
                  type: integer
                  format: int32
                succeeded:
                  description: Pods that have succeeded.
                  type: integer
                  format: int32
                failed:
                  description: Pods that have failed.
                  type: integer
                  format: int32
                conditions:
                  description: Whether the gang is placed, and if not, why.
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        description: Scheduled or Unschedulable.
                        type: string
                      status:
                        description: True, False or Unknown.
                        type: string
                      reason:
                        description: The cause, in one word for programs.
                        type: string
                      message:
                        description: The cause, for people.
                        type: string
                      lastTransitionTime:
                        description: When the condition last changed.
                        type: string
                        format: date-time
                      transitionID:
                        description: Identifies that change.
                        type: string
