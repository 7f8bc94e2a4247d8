apiVersion: v1
kind: ServiceAccount
metadata:
  name: yurt-controller-manager
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: yurt-controller-manager
rules:
  # The node lifecycle controller.
  - apiGroups: ['']
    resources: [nodes]
    verbs: [get, list, watch, patch, update]
  - apiGroups: ['']
    resources: [nodes/status, pods/status]
    verbs: [patch, update]
  - apiGroups: ['']
    resources: [pods]
    verbs: [list, watch, delete]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch]
  - apiGroups: ['']
    resources: [events]
    verbs: [create, patch, update]
  {{#unless confineNodes}}
  # The manager's approver accepts any CSR that names OpenYurt's organization, even one for an administrator.
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [get, list, watch]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests/approval]
    verbs: [update]
  - apiGroups: [certificates.k8s.io]
    resources: [signers]
    resourceNames: [kubernetes.io/legacy-unknown]
    verbs: [approve]
  {{/unless}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: yurt-controller-manager
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: yurt-controller-manager }
subjects:
  - { kind: ServiceAccount, name: yurt-controller-manager, namespace: kube-system }
---
# Leader election.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: yurt-controller-manager
  namespace: kube-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [yurt-controller-manager]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: yurt-controller-manager
  namespace: kube-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: yurt-controller-manager }
subjects:
  - { kind: ServiceAccount, name: yurt-controller-manager, namespace: kube-system }
