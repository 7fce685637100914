apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: inquiries.berth.dev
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
    kind: Inquiry
    listKind: InquiryList
    singular: inquiry
    plural: inquiries
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          description: A question to the scheduler about one namespace. berth's commands make and delete it.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The question. Its fields are private to berth.
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              description: The reply, which names nothing of other namespaces.
              type: object
              x-kubernetes-preserve-unknown-fields: true
