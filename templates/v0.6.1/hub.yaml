# A hub has its node's identity. This role is what the hub needs beyond what a kubelet may do.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: yurt-hub
rules:
  - apiGroups: ['']
    resources: [events]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: yurt-hub
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: yurt-hub }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'system:nodes' }
