apiVersion: v2
name: berth
description: A GPU scheduler and node agent for Kubernetes
type: application
# Both are the version in CMakeLists.txt.
version: 0.2.0
appVersion: 0.2.0
# The suffix lets in the versions of managed clusters, such as 1.33.1-eks-a1b2c3.
kubeVersion: ">=1.32.0-0"
keywords: [scheduler, gpu, dra, gang-scheduling, quota]
