# The pod's account only watches. Each controller writes with a token for an account whose name the manager fixes.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: yurt-manager
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: yurt-manager
rules:
  - apiGroups: ['']
    resources: [nodes, pods]
    verbs: [list, watch]
  {{#unless confineNodes}}
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [list, watch]
  {{/unless}}
  - apiGroups: [apps.openyurt.io]
    resources: [nodepools]
    verbs: [list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [get, list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames:
      - yurt-manager-mutating-webhook-configuration
      - yurt-manager-validating-webhook-configuration
    verbs: [update, patch]
  - apiGroups: ['']
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: yurt-manager
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: yurt-manager }
subjects:
  - { kind: ServiceAccount, name: yurt-manager, namespace: kube-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: yurt-manager
  namespace: kube-system
rules:
  - apiGroups: ['']
    resources: [secrets]
    resourceNames: [yurt-manager-webhook-certs]
    verbs: [get, update]
  - apiGroups: ['']
    resources: [serviceaccounts]
    resourceNames:
      {{#unless confineNodes}}
      - yurt-manager-csr-approver-controller
      {{/unless}}
      - yurt-manager-pod-binding-controller
      - yurt-manager-nodepool-controller
    verbs: [get]
  - apiGroups: ['']
    resources: [serviceaccounts/token]
    resourceNames:
      {{#unless confineNodes}}
      - yurt-manager-csr-approver-controller
      {{/unless}}
      - yurt-manager-pod-binding-controller
      - yurt-manager-nodepool-controller
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [cloud-yurt-manager]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: yurt-manager
  namespace: kube-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: yurt-manager }
subjects:
  - { kind: ServiceAccount, name: yurt-manager, namespace: kube-system }
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: yurt-manager-pod-binding-controller
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: yurt-manager-pod-binding-controller
rules:
  - apiGroups: ['']
    resources: [nodes]
    verbs: [get]
  - apiGroups: ['']
    resources: [pods]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: yurt-manager-pod-binding-controller
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: yurt-manager-pod-binding-controller }
subjects:
  - { kind: ServiceAccount, name: yurt-manager-pod-binding-controller, namespace: kube-system }
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: yurt-manager-nodepool-controller
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: yurt-manager-nodepool-controller
rules:
  - apiGroups: ['']
    resources: [nodes]
    verbs: [get, update, patch]
  - apiGroups: [apps.openyurt.io]
    resources: [nodepools, nodepools/status]
    verbs: [get, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: yurt-manager-nodepool-controller
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: yurt-manager-nodepool-controller }
subjects:
  - { kind: ServiceAccount, name: yurt-manager-nodepool-controller, namespace: kube-system }
