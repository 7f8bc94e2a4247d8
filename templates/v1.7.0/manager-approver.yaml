# Only with --no-confine-nodes: this controller approves a request for any node's name, whoever makes it.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: yurt-manager-csr-approver-controller
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: yurt-manager-csr-approver-controller
rules:
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [get]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests/approval]
    verbs: [update]
  - apiGroups: [certificates.k8s.io]
    resources: [signers]
    resourceNames:
      - kubernetes.io/kube-apiserver-client
      - kubernetes.io/kubelet-serving
    verbs: [approve]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: yurt-manager-csr-approver-controller
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: yurt-manager-csr-approver-controller }
subjects:
  - { kind: ServiceAccount, name: yurt-manager-csr-approver-controller, namespace: kube-system }
