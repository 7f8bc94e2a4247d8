apiVersion: v1
kind: ServiceAccount
metadata: { name: yurtctl-dns-policy, namespace: kube-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: yurtctl-dns-policy, namespace: kube-system }
rules:
  - { apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch] }
  # A server-side apply names its object even when it creates it.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    resourceNames: [yurtctl-local-dns]
    verbs: [create, patch]
  - { apiGroups: [apps], resources: [deployments], verbs: [list, watch] }
  - { apiGroups: [''], resources: [configmaps], resourceNames: [yurtctl-dns-policy], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: yurtctl-dns-policy, namespace: kube-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: yurtctl-dns-policy }
subjects:
  - { kind: ServiceAccount, namespace: kube-system, name: yurtctl-dns-policy }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: yurtctl-dns-policy, namespace: kube-system }
data:
  main.mjs: {{quote program}}
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: yurtctl-dns-policy, namespace: kube-system }
spec:
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: yurtctl-dns-policy }
  template:
    metadata:
      labels: { app.kubernetes.io/name: yurtctl-dns-policy }
      annotations:
        yurtctl.openyurt.io/program: {{quote programHash}}
    spec:
      serviceAccountName: yurtctl-dns-policy
      enableServiceLinks: false
      # On the pod network, a policy that denies by default would cut the controller off just when it is needed.
      hostNetwork: true
      {{> cloud-placement}}
      containers:
        - name: controller
          {{> program-container}}
          args: {{quoteForKubelet args}}
          volumeMounts:
            - { name: program, mountPath: /program, readOnly: true }
      volumes:
        - { name: program, configMap: { name: yurtctl-dns-policy } }
