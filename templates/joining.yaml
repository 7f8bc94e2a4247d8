# These roles let `yurtctl join` read the cluster's settings with a bootstrap token, and later as the node.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: yurtctl-join
  namespace: kube-system
rules:
  - { apiGroups: [''], resources: [configmaps], resourceNames: [yurtctl-inventory], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: yurtctl-join
  namespace: kube-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: yurtctl-join }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'system:bootstrappers' }
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'system:nodes' }
{{#if hasPools}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: yurtctl-join
rules:
  - { apiGroups: [apps.openyurt.io], resources: [nodepools], verbs: [list] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: yurtctl-join
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: yurtctl-join }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'system:bootstrappers' }
{{/if}}
