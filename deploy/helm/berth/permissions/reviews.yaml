# What either program needs as well to check tokens: for /metrics beyond loopback, and for a dashboard with TLS.
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
