# Kernel settings for the nodes that train, on top of a base for all GPU nodes.
apiVersion: tuned.openshift.io/v1
kind: Tuned
metadata:
  name: gpu-nodes
  namespace: kube-system
spec:
  profile:
    - name: gpu-base
      data: |
        [sysctl]
        kernel.numa_balancing=0
        vm.swappiness=10
    - name: training
      data: |
        [main]
        summary=Large socket buffers and a fixed clock
        include=gpu-base

        [sysctl]
        net.ipv4.tcp_rmem="4096 87380 268435456"

        [vm]
        transparent_hugepages=madvise

        [cpu]
        governor=performance

        [bootloader]
        cmdline_iommu=+iommu=pt
  recommend:
    - profile: training
      priority: 10
      match:
        - label: example.com/role
          value: training
