apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: usagerecords.berth.dev
  labels:
    app.kubernetes.io/part-of: berth
  annotations:
    # Deleting a CRD deletes its objects, so neither Helm, Argo CD nor Flux may.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: berth.dev
  scope: Namespaced
  names:
    kind: UsageRecord
    listKind: UsageRecordList
    singular: usagerecord
    plural: usagerecords
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Until, type: string, jsonPath: .spec.until}
        - {name: Sealed, type: boolean, jsonPath: .spec.sealed}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A part of one namespace's GPU time and finished jobs. berth writes it; read it with berth usage.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The record. Its other fields depend on its version.
              type: object
              required: [version]
              x-kubernetes-preserve-unknown-fields: true
              properties:
                version: {description: The format. berth leaves alone one that it does not know., type: integer}
                namespace: {description: Whose pods it counts., type: string}
                number: {description: Its place among that namespace's records., type: integer}
                until: {description: All earlier time is counted here or in an earlier record., type: string}
                sealed: {description: Later time goes into the next record., type: boolean}
