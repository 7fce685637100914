apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: noderesourcetopologies.topology.node.k8s.io
  labels:
    app.kubernetes.io/part-of: berth
  annotations:
    # Deleting a CRD deletes its objects, so neither Helm, Argo CD nor Flux may.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    # A group under k8s.io must name the review that approved it.
    api-approved.kubernetes.io: https://github.com/kubernetes/enhancements/pull/1870
spec:
  group: topology.node.k8s.io
  scope: Cluster
  names:
    kind: NodeResourceTopology
    listKind: NodeResourceTopologyList
    singular: noderesourcetopology
    plural: noderesourcetopologies
    shortNames: [node-res-topo]
  versions:
    - name: v1alpha2
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Policy, type: string, jsonPath: '.attributes[?(@.name=="topologyManagerPolicy")].value'}
        - {name: Scope, type: string, jsonPath: '.attributes[?(@.name=="topologyManagerScope")].value'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: What each NUMA node of the node of this name has, and has left.
          type: object
          required: [zones]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            attributes: &attributes
              description: Further facts, such as the kubelet's topologyManagerPolicy and topologyManagerScope.
              type: array
              items:
                type: object
                required: [name, value]
                properties:
                  name: {description: The attribute's name., type: string}
                  value: {description: The attribute's value., type: string}
            topologyPolicies:
              description: The older spelling of the policy and the scope, such as SingleNUMANodePodLevel.
              type: array
              items: {type: string}
            zones:
              description: The parts of the machine.
              type: array
              items:
                type: object
                required: [name, type]
                properties:
                  name: {description: "For a NUMA node, node- and its number.", type: string}
                  type: {description: Node for a NUMA node., type: string}
                  parent: {description: The zone that this one is part of., type: string}
                  attributes: *attributes
                  costs:
                    description: How far away each zone is.
                    type: array
                    items:
                      type: object
                      required: [name, value]
                      properties:
                        name: {description: The other zone., type: string}
                        value: {description: The distance to it., type: integer, format: int64}
                  resources:
                    description: The resources that the kubelet hands out by zone.
                    type: array
                    items:
                      type: object
                      required: [name, capacity, allocatable, available]
                      properties:
                        name: {description: The resource's name., type: string}
                        capacity:
                          description: All that the zone has.
                          x-kubernetes-int-or-string: true
                          anyOf: [{type: integer}, {type: string}]
                          pattern: &quantity '^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$'
                        allocatable:
                          description: The part of that which pods may have.
                          x-kubernetes-int-or-string: true
                          anyOf: [{type: integer}, {type: string}]
                          pattern: *quantity
                        available:
                          description: The part of that which no pod has to itself.
                          x-kubernetes-int-or-string: true
                          anyOf: [{type: integer}, {type: string}]
                          pattern: *quantity
