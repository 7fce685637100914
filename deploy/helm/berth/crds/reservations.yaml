apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reservations.berth.dev
  labels:
    app.kubernetes.io/part-of: berth
  annotations:
    # Deleting a CRD deletes its objects, so neither Helm, Argo CD nor Flux may.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: Reservation
    listKind: ReservationList
    singular: reservation
    plural: reservations
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Conflict, type: string, jsonPath: '.status.conditions[?(@.type=="Conflict")].status'}
        - {name: Start, type: string, jsonPath: .spec.start}
        - {name: End, type: string, jsonPath: .spec.end}
        - {name: Nodes, type: integer, jsonPath: .spec.nodes}
        - {name: Queues, type: string, jsonPath: .spec.queues}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Nodes that are booked for a span of time, for some queues or for maintenance.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: Which nodes, when, and for whom.
              type: object
              required: [nodeSelector, start, end]
              x-kubernetes-validations:
                - {rule: self.end > self.start, message: must be after spec.start, fieldPath: .end}
              properties:
                nodeSelector:
                  description: Selects nodes by their labels. An empty matchLabels selects every node.
                  type: object
                  # The API server drops labels that are written one level too high, which would select every node.
                  x-kubernetes-validations:
                    - rule: has(self.matchLabels) || has(self.matchExpressions)
                      message: needs matchLabels or matchExpressions
                  properties:
                    matchLabels:
                      description: Labels that a node must have.
                      type: object
                      maxProperties: 256
                      x-kubernetes-validations:
                        - rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
                          message: each key must be a valid label key
                      additionalProperties: &labelValue
                        type: string
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                    matchExpressions:
                      description: Further requirements, all of which must hold.
                      type: array
                      maxItems: 256
                      items:
                        type: object
                        required: [key, operator]
                        x-kubernetes-validations:
                          - rule: "!(self.operator in ['In', 'NotIn']) || (has(self.values) && size(self.values) > 0)"
                            message: must be given for In and NotIn
                            fieldPath: .values
                          - rule: self.operator in ['In', 'NotIn'] || !has(self.values) || size(self.values) == 0
                            message: must be empty for Exists and DoesNotExist
                            fieldPath: .values
                        properties:
                          key:
                            description: The label.
                            type: string
                            maxLength: 317
                            x-kubernetes-validations:
                              - rule: "!format.qualifiedName().validate(self).hasValue()"
                                message: must be a valid label key
                          operator:
                            description: How the label is compared with the values.
                            type: string
                            enum: [In, NotIn, Exists, DoesNotExist]
                          values: {description: For In and NotIn., type: array, items: *labelValue}
                start: {description: When the booking begins., type: string, format: date-time}
                end: {description: When it ends., type: string, format: date-time}
                nodes:
                  description: How many of the selected nodes. Without it, all of them.
                  type: integer
                  format: int32
                  minimum: 1
                queues:
                  description: The queues whose work may run there meanwhile. With none, it is maintenance.
                  type: array
                  items: {type: string, minLength: 1}
            status:
              description: The booking, as berth last saw it.
              type: object
              properties:
                phase:
                  description: Whether it is before, during or after the booked time.
                  type: string
                  enum: [Pending, Active, Ended]
                nodes: {description: The names of the nodes that are set aside., type: array, items: {type: string}}
                conditions:
                  description: What berth has to say about it.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {description: What the condition is about., type: string}
                      status: {description: Whether it holds., type: string, enum: ["True", "False", Unknown]}
                      reason: {description: The cause in one word., type: string}
                      message: {description: The cause in a sentence., type: string}
                      lastTransitionTime: {description: When the status last changed., type: string, format: date-time}
