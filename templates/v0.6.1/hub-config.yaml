apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: yurt-hub
  namespace: kube-system
rules:
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [yurt-hub-cfg]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: yurt-hub
  namespace: kube-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: yurt-hub }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'system:nodes' }
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: yurt-hub-cfg
  namespace: kube-system
data:
  cache_agents: {{quote cacheAgents}}
