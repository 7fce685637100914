apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tuneds.tuned.openshift.io
  labels:
    app.kubernetes.io/part-of: berth
  annotations:
    # Deleting a CRD deletes its objects, so neither Helm, Argo CD nor Flux may.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: tuned.openshift.io
  scope: Namespaced
  names:
    kind: Tuned
    listKind: TunedList
    singular: tuned
    plural: tuneds
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Valid, type: string, jsonPath: '.status.conditions[?(@.type=="Valid")].status'}
        - {name: Nodes, type: string, jsonPath: '.status.conditions[?(@.type=="Applied")].message'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Kernel settings, and the nodes that get them. berth-agent applies them.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                managementState:
                  description: Unmanaged pauses its changes, and Removed makes it count as deleted.
                  type: string
                  enum: [Managed, Unmanaged, Force, Removed]
                profile:
                  type: array
                  items:
                    type: object
                    required: [name, data]
                    properties:
                      name: {type: string, minLength: 1}
                      data: {description: The text of a TuneD profile., type: string}
                recommend:
                  description: Over all Tuned objects, a node gets the matching entry with the lowest priority.
                  type: array
                  items:
                    type: object
                    required: [profile, priority]
                    properties:
                      profile: {type: string, minLength: 1}
                      priority: {type: integer, format: int64, minimum: 0}
                      match:
                        description: One must hold. An entry with neither this nor machineConfigLabels matches every node.
                        type: array
                        items:
                          type: object
                          required: [label]
                          properties:
                            label: {type: string}
                            value: {description: Any value matches if it is absent., type: string}
                            type: {type: string, enum: [node, pod]}
                            match:
                              description: More rules of this form, of which one must hold too.
                              type: array
                              items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                      machineConfigLabels:
                        description: A role here matches the nodes with the label node-role.kubernetes.io/ROLE.
                        type: object
                        additionalProperties: {type: string}
                      operand:
                        description: For the TuneD daemon, which berth does not run.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
                warnings: {type: array, items: {type: string}}
                nodes:
                  description: The nodes that follow one of its recommendations.
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      state: {type: string}
                      message: {type: string}
