# A DPDK node with two sockets of 8 cores, whose CPUs n and n+16 are the threads of one core.
# `berth tune suggest` writes such a profile for your machine.
apiVersion: performance.openshift.io/v2
kind: PerformanceProfile
metadata:
  name: realtime
  annotations:
    berth.dev/sysctls: |
      net.core.rmem_max: 16777216
spec:
  nodeSelector:
    node-role.kubernetes.io/realtime: ""
  cpu:
    reserved: "0-1,16-17"
    isolated: "2-15,18-31"
  hugepages:
    defaultHugepagesSize: 1G
    pages:
      - {size: 1G, count: 8, node: 1} # Beside the NIC.
  realTimeKernel:
    enabled: true
  globallyDisableIrqLoadBalancing: true
  numa:
    topologyPolicy: single-numa-node
