apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: performanceprofiles.performance.openshift.io
  labels:
    app.kubernetes.io/part-of: berth
  annotations:
    # Deleting a CRD deletes its objects, so neither Helm, Argo CD nor Flux may.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: performance.openshift.io
  scope: Cluster
  names:
    kind: PerformanceProfile
    listKind: PerformanceProfileList
    singular: performanceprofile
    plural: performanceprofiles
  # v1 is a part of v2 with one other default, so no webhook converts them. Both store that default.
  versions:
    - name: v2
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns: &columns
        - {name: Reserved, type: string, jsonPath: .spec.cpu.reserved}
        - {name: Isolated, type: string, jsonPath: .spec.cpu.isolated}
        - {name: State, type: string, jsonPath: '.status.conditions[?(@.status=="True")].type'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.status=="True")].message'}
      schema:
        openAPIV3Schema:
          description: &about The kernel, operating system and kubelet settings of a set of low-latency nodes.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [cpu, nodeSelector]
              x-kubernetes-validations:
                - &realTimeAgrees
                  rule: >-
                    !(has(self.realTimeKernel) && has(self.realTimeKernel.enabled) && self.realTimeKernel.enabled &&
                    has(self.workloadHints) && !self.workloadHints.realTime)
                  message: realTimeKernel.enabled cannot be true while workloadHints.realTime is false
                - rule: >-
                    !(has(self.workloadHints) && has(self.workloadHints.mixedCpus) && self.workloadHints.mixedCpus) ||
                    has(self.cpu.shared)
                  message: workloadHints.mixedCpus needs cpu.shared
              properties:
                cpu:
                  description: Lists such as "0-3,8", of which no two may overlap.
                  type: object
                  required: [reserved, isolated]
                  properties:
                    reserved: &reserved
                      description: For the system and the kubelet.
                      type: string
                      pattern: '^\s*\d+(\s*-\s*\d+)?(\s*,\s*\d+(\s*-\s*\d+)?)*\s*$'
                    isolated: &isolated
                      description: For pods, with the kernel's own work kept away.
                      type: string
                      pattern: '^\s*\d+(\s*-\s*\d+)?(\s*,\s*\d+(\s*-\s*\d+)?)*\s*$'
                    offlined: &offlined {description: Switched off., type: string, pattern: '^[\d\s,-]*$'}
                    shared: {description: For pods that ask CRI-O for them., type: string, pattern: '^[\d\s,-]*$'}
                    ovsDpdk: {description: "Isolated, and kept from pods.", type: string, pattern: '^[\d\s,-]*$'}
                    balanceIsolated: &balanceIsolated
                      description: If false, the kernel never moves a thread between isolated CPUs. The default is true.
                      type: boolean
                hardwareTuning: &hardwareTuning
                  description: The CPUs' highest frequencies, in kHz.
                  type: object
                  x-kubernetes-validations:
                    - rule: has(self.isolatedCpuFreq) == has(self.reservedCpuFreq)
                      message: needs both isolatedCpuFreq and reservedCpuFreq, or neither
                  properties:
                    isolatedCpuFreq: {type: integer, minimum: 1}
                    reservedCpuFreq: {type: integer, minimum: 1}
                hugepages: &hugepages
                  type: object
                  x-kubernetes-validations:
                    - rule: has(self.defaultHugepagesSize) || !has(self.pages) || size(self.pages) == 0
                      message: defaultHugepagesSize is required with pages
                  properties:
                    defaultHugepagesSize: &pageSize {type: string, enum: [64k, 2M, 32M, 512M, 1G, 16G]}
                    pages:
                      type: array
                      items:
                        type: object
                        required: [size]
                        properties:
                          size: *pageSize
                          count: {type: integer, format: int32, minimum: 0}
                          node:
                            description: A NUMA node. Without one, the pages are spread over all.
                            type: integer
                            format: int32
                            minimum: 0
                kernelPageSize: {description: 64k is for aarch64., type: string, enum: [4k, 64k], default: 4k}
                nodeSelector: &nodeSelector
                  description: The label of its nodes. A node can have only one profile.
                  type: object
                  minProperties: 1
                  maxProperties: 1
                  additionalProperties: {type: string}
                machineConfigLabel: &openShiftLabel
                  description: Read only by `berth tune render --target openshift`.
                  type: object
                  maxProperties: 1
                  additionalProperties: {type: string}
                machineConfigPoolSelector: *openShiftLabel
                realTimeKernel: &realTimeKernel
                  type: object
                  properties:
                    enabled: {description: Boot the newest installed real-time kernel., type: boolean}
                additionalKernelArgs: &additionalKernelArgs {type: array, items: {type: string}}
                numa: &numa
                  type: object
                  properties:
                    topologyPolicy:
                      description: The topology manager's policy. The default is best-effort.
                      type: string
                      enum: [none, best-effort, restricted, single-numa-node]
                net: &net
                  type: object
                  properties:
                    userLevelNetworking: {description: Give NICs a queue for each reserved CPU., type: boolean}
                    devices:
                      description: Which NICs. The default is all.
                      type: array
                      items:
                        type: object
                        x-kubernetes-validations:
                          - {rule: "!has(self.deviceID) || has(self.vendorID)", message: deviceID needs a vendorID}
                        properties:
                          interfaceName:
                            description: With * for any text, and a leading ! to negate.
                            type: string
                            minLength: 1
                          vendorID: &pciID {type: string, pattern: '^0x[0-9a-fA-F]{1,4}$'}
                          deviceID: *pciID
                globallyDisableIrqLoadBalancing:
                  description: &aboutIrqs Keep all interrupts off the isolated CPUs.
                  type: boolean
                  default: false
                workloadHints:
                  type: object
                  x-kubernetes-validations: &onePowerHint
                    - rule: >-
                        !(has(self.highPowerConsumption) && self.highPowerConsumption &&
                        has(self.perPodPowerManagement) && self.perPodPowerManagement)
                      message: highPowerConsumption and perPodPowerManagement cannot both be true
                  properties:
                    realTime: &realTime {description: Turn off watchdogs and throttling., type: boolean, default: true}
                    highPowerConsumption: &highPower {description: Keep CPUs out of idle states., type: boolean}
                    perPodPowerManagement: &perPodPower {description: Leave power settings to CRI-O., type: boolean}
                    mixedCpus: {description: Offer the shared CPUs., type: boolean}
            status: &status
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                runtimeClass: {description: The RuntimeClass for its pods., type: string}
                tuned: {description: Set only on OpenShift., type: string}
                warnings: {type: array, items: {type: string}}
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
                      lastHeartbeatTime: {type: string, format: date-time}
                nodes:
                  description: The nodes that it selects, and those that are still reverting it.
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      state: {type: string}
                      message: {type: string}
    - name: v1
      served: true
      storage: false
      deprecated: true
      subresources: {status: {}}
      additionalPrinterColumns: *columns
      schema:
        openAPIV3Schema:
          description: *about
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [cpu, nodeSelector]
              x-kubernetes-validations: [*realTimeAgrees]
              properties:
                cpu:
                  type: object
                  required: [isolated]
                  properties:
                    reserved: *reserved
                    isolated: *isolated
                    offlined: *offlined
                    balanceIsolated: *balanceIsolated
                hardwareTuning: *hardwareTuning
                hugepages: *hugepages
                nodeSelector: *nodeSelector
                machineConfigLabel: *openShiftLabel
                machineConfigPoolSelector: *openShiftLabel
                realTimeKernel: *realTimeKernel
                additionalKernelArgs: *additionalKernelArgs
                numa: *numa
                net: *net
                globallyDisableIrqLoadBalancing: {description: *aboutIrqs, type: boolean, default: true}
                workloadHints:
                  type: object
                  x-kubernetes-validations: *onePowerHint
                  properties:
                    realTime: *realTime
                    highPowerConsumption: *highPower
                    perPodPowerManagement: *perPodPower
            status: *status
