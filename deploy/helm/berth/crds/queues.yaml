apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.scheduling.volcano.sh
  labels:
    app.kubernetes.io/part-of: berth
  annotations:
    # Deleting a CRD deletes its objects, so neither Helm, Argo CD nor Flux may.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: scheduling.volcano.sh
  scope: Cluster
  names:
    kind: Queue
    listKind: QueueList
    singular: queue
    plural: queues
    shortNames: [q, queue-v1beta1]
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Parent, type: string, jsonPath: .spec.parent}
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Pending, type: integer, jsonPath: .status.pending}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Weight, type: integer, priority: 1, jsonPath: .spec.weight}
        - {name: Allocated, type: string, priority: 1, jsonPath: .status.allocated}
      schema:
        openAPIV3Schema:
          description: >-
            A team's share of the cluster. Amounts are keyed by a resource name (cpu, nvidia.com/gpu), by
            deviceclass/CLASS for a number of DRA devices, or by DIMENSION.deviceclass/CLASS for their capacity.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The queue's limits and its place among the others.
              type: object
              properties:
                parent:
                  description: The queue whose share this one is part of. By default, root.
                  type: string
                  maxLength: 253
                capability:
                  description: The ceiling, which is never exceeded. A missing key is unlimited, and 0 is zero.
                  type: object
                  maxProperties: 256
                  additionalProperties: &quantity
                    x-kubernetes-int-or-string: true
                    anyOf: [{type: integer}, {type: string}]
                    minimum: 0
                    pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$'
                deserved:
                  description: The queue's share, which is lent while idle and taken back on demand.
                  type: object
                  maxProperties: 256
                  additionalProperties: *quantity
                guarantee:
                  description: What is never lent to other queues. Amounts belong under resource, but may stand here.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    resource:
                      description: The guaranteed amounts.
                      type: object
                      maxProperties: 256
                      additionalProperties: *quantity
                dra:
                  description: Another spelling of the deviceclass keys, by the name of the DeviceClass.
                  type: object
                  properties:
                    capability:
                      description: As spec.capability.
                      type: object
                      maxProperties: 64
                      additionalProperties: &devices
                        type: object
                        properties:
                          count:
                            description: A number of devices.
                            type: integer
                            format: int64
                            minimum: 0
                          capacity:
                            description: Amounts of the devices' capacities, such as memory, summed over all devices.
                            type: object
                            maxProperties: 32
                            additionalProperties: *quantity
                    deserved:
                      description: As spec.deserved.
                      type: object
                      maxProperties: 64
                      additionalProperties: *devices
                    guarantee:
                      description: As spec.guarantee.resource.
                      type: object
                      maxProperties: 64
                      additionalProperties: *devices
                  x-kubernetes-validations:
                    - rule: >-
                        !has(self.deserved) || !has(self.capability) || self.deserved.all(c,
                        !has(self.deserved[c].count) || !(c in self.capability) || !has(self.capability[c].count) ||
                        self.deserved[c].count <= self.capability[c].count)
                      message: a count must not exceed that in spec.dra.capability
                      fieldPath: .deserved
                    - rule: >-
                        !has(self.guarantee) || !has(self.capability) || self.guarantee.all(c,
                        !has(self.guarantee[c].count) || !(c in self.capability) || !has(self.capability[c].count) ||
                        self.guarantee[c].count <= self.capability[c].count)
                      message: a count must not exceed that in spec.dra.capability
                      fieldPath: .guarantee
                    - rule: >-
                        !has(self.guarantee) || !has(self.deserved) || self.guarantee.all(c,
                        !has(self.guarantee[c].count) || !(c in self.deserved) || !has(self.deserved[c].count) ||
                        self.guarantee[c].count <= self.deserved[c].count)
                      message: a count must not exceed that in spec.dra.deserved
                      fieldPath: .guarantee
                weight:
                  description: Siblings that state no deserved amount of a resource split it in proportion to this.
                  type: integer
                  format: int32
                  minimum: 1
                  maximum: 65535
                  default: 1
                priority:
                  description: Among siblings, the higher is served first.
                  type: integer
                  format: int32
                  minimum: 0
                reclaimable:
                  description: Whether other queues may evict what this one has borrowed. If not given, they may.
                  type: boolean
                dequeueStrategy:
                  description: With traverse, gangs may pass one that cannot start. With fifo, they wait behind it.
                  type: string
                  enum: [fifo, traverse]
                  default: traverse
                affinity:
                  description: Where the queue's pods run, by values of the node label volcano.sh/nodegroup-name.
                  type: object
                  properties:
                    nodeGroupAffinity:
                      description: Node groups to run in.
                      type: object
                      properties: &node-groups
                        requiredDuringSchedulingIgnoredDuringExecution:
                          description: Groups for which this is a rule.
                          type: array
                          items: {type: string}
                        preferredDuringSchedulingIgnoredDuringExecution:
                          description: Groups for which this is a preference.
                          type: array
                          items: {type: string}
                    nodeGroupAntiAffinity:
                      description: Node groups to stay out of.
                      type: object
                      properties: *node-groups
                type:
                  description: Stored for Volcano's multi-cluster tools. berth does not read it.
                  type: string
                extendClusters:
                  description: Stored for Volcano's multi-cluster tools. berth does not read it.
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        description: The other cluster.
                        type: string
                      weight:
                        description: Its weight.
                        type: integer
                        format: int32
                      capacity:
                        description: Its capacity.
                        type: object
                        additionalProperties: *quantity
              x-kubernetes-validations:
                # Calling quantity() on each entry is over the cost budget of API servers before 1.34. So these rules
                # skip an amount that ends in a unit, and compare the rest as numbers.
                - rule: >-
                    !has(self.dra) || !has(self.dra.capability) || !has(self.capability) ||
                    self.dra.capability.all(c,
                    !has(self.dra.capability[c].count) || !('deviceclass/' + c in self.capability) ||
                    [self.capability['deviceclass/' + c]].all(v,
                    type(v) == string && v.charAt(size(v) - 1) > '9' ||
                    double(v) == double(self.dra.capability[c].count)))
                  message: gives a device class another count than spec.capability does
                  fieldPath: .dra.capability
                - rule: >-
                    !has(self.dra) || !has(self.dra.deserved) || !has(self.deserved) ||
                    self.dra.deserved.all(c,
                    !has(self.dra.deserved[c].count) || !('deviceclass/' + c in self.deserved) ||
                    [self.deserved['deviceclass/' + c]].all(v,
                    type(v) == string && v.charAt(size(v) - 1) > '9' ||
                    double(v) == double(self.dra.deserved[c].count)))
                  message: gives a device class another count than spec.deserved does
                  fieldPath: .dra.deserved
                - rule: >-
                    !has(self.dra) || !has(self.dra.guarantee) || !has(self.guarantee) ||
                    !has(self.guarantee.resource) ||
                    self.dra.guarantee.all(c,
                    !has(self.dra.guarantee[c].count) || !('deviceclass/' + c in self.guarantee.resource) ||
                    [self.guarantee.resource['deviceclass/' + c]].all(v,
                    type(v) == string && v.charAt(size(v) - 1) > '9' ||
                    double(v) == double(self.dra.guarantee[c].count)))
                  message: gives a device class another count than spec.guarantee.resource does
                  fieldPath: .dra.guarantee
                - rule: >-
                    !has(self.deserved) || !has(self.capability) ||
                    self.deserved.all(k, !(k in self.capability) ||
                    [self.deserved[k], self.capability[k]].exists(v,
                    type(v) == string && v.charAt(size(v) - 1) > '9') ||
                    double(self.deserved[k]) <= double(self.capability[k]))
                  message: must not exceed spec.capability
                  fieldPath: .deserved
                - rule: >-
                    !has(self.guarantee) || !has(self.guarantee.resource) || !has(self.capability) ||
                    self.guarantee.resource.all(k, !(k in self.capability) ||
                    [self.guarantee.resource[k], self.capability[k]].exists(v,
                    type(v) == string && v.charAt(size(v) - 1) > '9') ||
                    double(self.guarantee.resource[k]) <= double(self.capability[k]))
                  message: must not exceed spec.capability
                  fieldPath: .guarantee
                - rule: >-
                    !has(self.guarantee) || !has(self.guarantee.resource) || !has(self.deserved) ||
                    self.guarantee.resource.all(k, !(k in self.deserved) ||
                    [self.guarantee.resource[k], self.deserved[k]].exists(v,
                    type(v) == string && v.charAt(size(v) - 1) > '9') ||
                    double(self.guarantee.resource[k]) <= double(self.deserved[k]))
                  message: must not exceed spec.deserved
                  fieldPath: .guarantee
            status:
              description: What the scheduler last saw.
              type: object
              properties:
                state:
                  description: Open, Closing, Closed or Unknown. Only an open queue starts work.
                  type: string
                allocated:
                  description: What the queue's pods hold, devices included.
                  type: object
                  additionalProperties: *quantity
                pending:
                  description: PodGroups in the phase Pending.
                  type: integer
                  format: int32
                inqueue:
                  description: PodGroups in the phase Inqueue.
                  type: integer
                  format: int32
                running:
                  description: PodGroups in the phase Running.
                  type: integer
                  format: int32
                unknown:
                  description: PodGroups in the phase Unknown.
                  type: integer
                  format: int32
                completed:
                  description: PodGroups in the phase Completed.
                  type: integer
                  format: int32
                reservation:
                  description: Stored for Volcano. berth does not write it.
                  type: object
                  properties:
                    nodes:
                      description: Reserved nodes.
                      type: array
                      items: {type: string}
                    resource:
                      description: What is free on them.
                      type: object
                      additionalProperties: *quantity
