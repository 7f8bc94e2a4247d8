# The hub lists ConfigMaps by label, which RBAC cannot restrict. So nodes can read every ConfigMap of this namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: yurt-hub
  namespace: {{quote namespace}}
rules:
  - apiGroups: ['']
    resources: [configmaps]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: yurt-hub
  namespace: {{quote namespace}}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: yurt-hub }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'system:nodes' }
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: yurt-hub-cfg
  namespace: {{quote namespace}}
  labels:
    # The hub finds its configuration by this label, not by name.
    openyurt.io/configmap-name: yurt-hub-cfg
data:
  cache_agents: {{quote cacheAgents}}
