apiVersion: v1
kind: ServiceAccount
metadata:
  name: yurt-tunnel-server
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: yurt-tunnel-server
rules:
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [create, get, list, watch]
  - apiGroups: ['']
    resources: [nodes, pods, services, endpoints]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: yurt-tunnel-server
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: yurt-tunnel-server }
subjects:
  - { kind: ServiceAccount, name: yurt-tunnel-server, namespace: kube-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: yurt-tunnel-server
  namespace: kube-system
rules:
  - apiGroups: ['']
    resources: [configmaps]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: yurt-tunnel-server
  namespace: kube-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: yurt-tunnel-server }
subjects:
  - { kind: ServiceAccount, name: yurt-tunnel-server, namespace: kube-system }
---
{{#if tunnelHasProxyClient}}
# The identity with which the server passes the API server's requests on to kubelets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: yurt-tunnel-proxy-client
rules:
  - apiGroups: ['']
    resources: [nodes/proxy, nodes/log, nodes/stats, nodes/metrics, nodes/spec]
    verbs: [create, get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: yurt-tunnel-proxy-client
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: yurt-tunnel-proxy-client }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: User, name: tunnel-proxy-client }
---
{{/if}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: yurt-tunnel-agent
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: yurt-tunnel-agent
rules:
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [create, get, list, watch]
  - apiGroups: ['']
    resources: [nodes]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: yurt-tunnel-agent
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: yurt-tunnel-agent }
subjects:
  - { kind: ServiceAccount, name: yurt-tunnel-agent, namespace: kube-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: yurt-tunnel-agent
  namespace: kube-system
rules:
  - apiGroups: ['']
    resources: [services, endpoints]
    resourceNames: [x-tunnel-server-svc]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: yurt-tunnel-agent
  namespace: kube-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: yurt-tunnel-agent }
subjects:
  - { kind: ServiceAccount, name: yurt-tunnel-agent, namespace: kube-system }
