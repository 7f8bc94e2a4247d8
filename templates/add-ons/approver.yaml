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
      {{#if imagePullSecret}}
      imagePullSecrets:
        - name: {{quote imagePullSecret}}
      {{/if}}
      nodeSelector:
        kubernetes.io/os: linux
        {{#if hasCloudNodes}}
        openyurt.io/is-edge-worker: 'false'
        {{/if}}
      {{#if trustedNodes}}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution: {{quote trustedNodes}}
      {{/if}}
      tolerations:
        - { key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule }
        - { key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule }
        {{#each tolerations}}
        - {{quote this}}
        {{/each}}
      containers:
        - name: approver
          image: {{quote images.nodejs}}
          imagePullPolicy: IfNotPresent
          command: [node, /program/main.mjs]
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
          resources:
            requests: { cpu: 10m, memory: 48Mi }
            limits: { memory: 256Mi }
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            runAsGroup: 65534
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            {{#if hasSeccompField}}
            seccompProfile: { type: RuntimeDefault }
            {{/if}}
          volumeMounts:
            - { name: program, mountPath: /program, readOnly: true }
      volumes:
        - { name: program, configMap: { name: yurtctl-approver } }
