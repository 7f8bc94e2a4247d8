# A hub has its node's identity. This role is what the hub needs beyond what a kubelet may do.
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
  # The site agent reads which Namespaces keep their Services' traffic within a site.
  - apiGroups: ['']
    resources: [namespaces]
    verbs: [list, watch]
  # The hub drops an Event from its cache once the cluster has deleted it.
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
