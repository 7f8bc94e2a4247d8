# A hub has its node's identity. This is what it needs beyond what a kubelet may do.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: yurt-hub
rules:
  - apiGroups: [apps.openyurt.io]
    resources: [nodepools]
    verbs: [list, watch]
  {{#unless confineNodes}}
  - apiGroups: ['']
    resources: [endpoints]
    verbs: [list, watch]
  {{/unless}}
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch]
  # The site agent reads which of them keep their Services in a site.
  - apiGroups: ['']
    resources: [namespaces]
    verbs: [list, watch]
  # It drops an Event from its cache once the cluster has.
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
