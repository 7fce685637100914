apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: computedomains.resource.nvidia.com
  labels:
    app.kubernetes.io/part-of: berth
  annotations:
    # Deleting a CRD deletes its objects, so neither Helm, Argo CD nor Flux may.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: resource.nvidia.com
  scope: Namespaced
  names:
    kind: ComputeDomain
    listKind: ComputeDomainList
    singular: computedomain
    plural: computedomains
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Status, type: string, jsonPath: .status.status}
        - {name: Template, type: string, jsonPath: .spec.channel.resourceClaimTemplate.name}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Pods on several nodes that share GPU memory over NVLink.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: What the domain's pods claim. It cannot be changed.
              type: object
              required: [channel]
              x-kubernetes-validations:
                - {rule: self == oldSelf, message: a ComputeDomain's spec cannot be changed}
              properties:
                numNodes:
                  description: No pod starts until the domain has this many nodes.
                  type: integer
                  minimum: 0
                  default: 0
                channel:
                  description: The IMEX channel that each node gives to the domain.
                  type: object
                  required: [resourceClaimTemplate]
                  properties:
                    resourceClaimTemplate:
                      description: The template that berth makes, through which a pod joins.
                      type: object
                      required: [name]
                      properties:
                        name:
                          description: Its name, in the domain's namespace.
                          type: string
                          minLength: 1
                          maxLength: 253
                    allocationMode:
                      description: Whether a container gets the first channel, or all of them.
                      type: string
                      enum: [Single, All]
                      default: Single
            status:
              description: The domain's nodes, as berth last saw them.
              type: object
              properties:
                status:
                  description: Ready if the template exists, and the domain has numNodes nodes or more, all ready.
                  type: string
                  enum: [Ready, NotReady]
                nodes:
                  description: The nodes on which a channel is allocated to the domain.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {description: The node's name., type: string}
                      ipAddress: {description: Where its IMEX daemon listens., type: string}
                      cliqueID: {description: Its NVLink fabric. Empty if it has none., type: string}
                      index: {description: Its place among the domain's nodes in that clique., type: integer}
                      status:
                        description: Ready once its channel is prepared and its daemon answers.
                        type: string
                        enum: [Ready, NotReady]
