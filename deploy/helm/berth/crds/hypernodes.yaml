apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hypernodes.topology.volcano.sh
  labels:
    app.kubernetes.io/part-of: berth
  annotations:
    # Deleting a CRD deletes its objects, so neither Helm, Argo CD nor Flux may.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: topology.volcano.sh
  scope: Cluster
  names:
    kind: HyperNode
    listKind: HyperNodeList
    singular: hypernode
    plural: hypernodes
    shortNames: [hn]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Tier, type: integer, jsonPath: .spec.tier}
        - {name: TierName, type: string, jsonPath: .spec.tierName}
        - {name: NodeCount, type: integer, jsonPath: .status.nodeCount}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Problem, type: string, jsonPath: '.status.conditions[?(@.status=="False")].message'}
      schema:
        openAPIV3Schema:
          description: Nodes that are close to each other in the network, such as those under one switch.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: Its height in the network, and what is directly under it.
              type: object
              required: [tier]
              properties:
                tier:
                  description: Lower is closer. It must be above the tier of every HyperNode among its members.
                  type: integer
                  minimum: 0
                tierName:
                  description: A name for the tier, which a gang can give as highestTierName.
                  type: string
                  maxLength: 253
                members:
                  description: The nodes and the HyperNodes that are directly under it.
                  type: array
                  items:
                    type: object
                    required: [type]
                    properties:
                      type:
                        description: What the selector chooses among.
                        type: string
                        enum: [Node, HyperNode]
                      selector:
                        description: Has exactly one of its three fields.
                        type: object
                        properties:
                          exactMatch:
                            description: Chooses by name.
                            type: object
                            properties:
                              name: {description: The member's whole name., type: string}
                          regexMatch:
                            description: Chooses by a pattern in the name.
                            type: object
                            properties:
                              pattern:
                                description: In RE2 syntax. Without ^ and $ it matches any part of a name.
                                type: string
                          labelMatch:
                            description: Chooses nodes by their labels.
                            type: object
                            x-kubernetes-map-type: atomic
                            properties:
                              matchLabels:
                                description: Labels that a node must have.
                                type: object
                                additionalProperties: {type: string}
                              matchExpressions:
                                description: Requirements that a node's labels must all meet.
                                type: array
                                items:
                                  type: object
                                  required: [key, operator]
                                  properties:
                                    key: {description: The label., type: string}
                                    operator: {description: "In, NotIn, Exists or DoesNotExist.", type: string}
                                    values: {description: For In and NotIn., type: array, items: {type: string}}
                        x-kubernetes-validations:
                          - rule: >-
                              (has(self.exactMatch) ? 1 : 0) + (has(self.regexMatch) ? 1 : 0) +
                              (has(self.labelMatch) ? 1 : 0) == 1
                            message: give exactly one of exactMatch, regexMatch and labelMatch
            status:
              description: What the scheduler makes of it.
              type: object
              properties:
                nodeCount:
                  description: How many existing nodes are under it, at any depth.
                  type: integer
                  format: int64
                  minimum: 0
                conditions:
                  description: Valid is false if some of the spec is passed over, and its message says why.
                  type: array
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {description: The condition's name., type: string}
                      status: {description: "True, False or Unknown.", type: string}
                      reason: {description: The cause in one word., type: string}
                      message: {description: The cause in full., type: string}
                      observedGeneration: {description: The generation that was judged., type: integer, format: int64}
                      lastTransitionTime: {description: When it last changed., type: string, format: date-time}
