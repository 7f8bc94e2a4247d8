apiVersion: v1
kind: ServiceAccount
metadata: { name: yurtctl-approver, namespace: kube-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: yurtctl-approver }
rules:
  - { apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [list, watch] }
  - { apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests/approval], verbs: [update] }
  - apiGroups: [certificates.k8s.io]
    resources: [signers]
    {{#if hasLegacySigner}}
    resourceNames: [kubernetes.io/legacy-unknown]
    {{else}}
    resourceNames: [kubernetes.io/kube-apiserver-client, kubernetes.io/kubelet-serving]
    {{/if}}
    verbs: [approve]
  - { apiGroups: [''], resources: [services], resourceNames: [kubernetes], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: yurtctl-approver }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: yurtctl-approver }
subjects:
  - { kind: ServiceAccount, namespace: kube-system, name: yurtctl-approver }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: yurtctl-approver, namespace: kube-system }
data:
  main.mjs: {{quote program}}
---
# One replica is enough: a hub asks for a renewal weeks ahead, and waits for the answer.
apiVersion: apps/v1
kind: Deployment
metadata: { name: yurtctl-approver, namespace: kube-system }
spec:
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: yurtctl-approver }
  template:
    metadata:
      labels: { app.kubernetes.io/name: yurtctl-approver }
    spec:
      serviceAccountName: yurtctl-approver
      enableServiceLinks: false
      {{> cloud-placement}}
      containers:
        - name: approver
          {{> program-container}}
          {{#if args}}
          args: {{quoteForKubelet args}}
          {{/if}}
          env:
            # The digest changes the pod template, so that a new program gets a new pod.
            - { name: PROGRAM_DIGEST, value: {{quote programHash}} }
          # The approver opens this port once it has listed the CertificateSigningRequests.
          readinessProbe:
            httpGet: { port: 2731 }
            periodSeconds: 2
            timeoutSeconds: 5
          volumeMounts:
            - { name: program, mountPath: /program, readOnly: true }
      volumes:
        - { name: program, configMap: { name: yurtctl-approver } }
