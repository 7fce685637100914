# What `berth scheduler` needs as well when its dashboard listens beyond loopback, to check each viewer.
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
