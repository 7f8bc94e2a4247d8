apiVersion: v1
kind: ServiceAccount
metadata: { name: yurtctl-readiness-keeper, namespace: kube-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: yurtctl-readiness-keeper }
rules:
  - { apiGroups: [''], resources: [nodes], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: yurtctl-readiness-keeper }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: yurtctl-readiness-keeper }
subjects:
  - { kind: ServiceAccount, namespace: kube-system, name: yurtctl-readiness-keeper }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: yurtctl-readiness-keeper, namespace: kube-system }
data:
  main.mjs: {{quote program}}
---
apiVersion: v1
kind: Secret
metadata: { name: yurtctl-readiness-keeper, namespace: kube-system }
type: kubernetes.io/tls
data:
  tls.crt: {{quote certificate.cert}}
  tls.key: {{quote certificate.key}}
  ca.crt: {{quote certificate.trusted}}
---
apiVersion: v1
kind: Service
metadata: { name: yurtctl-readiness-keeper, namespace: kube-system }
spec:
  selector: { app.kubernetes.io/name: yurtctl-readiness-keeper }
  ports:
    - { name: https, port: 443, targetPort: 2730, protocol: TCP }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: yurtctl-readiness-keeper, namespace: kube-system }
spec:
  replicas: {{quote managerReplicas}}
  selector:
    matchLabels: { app.kubernetes.io/name: yurtctl-readiness-keeper }
  template:
    metadata:
      labels: { app.kubernetes.io/name: yurtctl-readiness-keeper }
      annotations:
        yurtctl.openyurt.io/program: {{quote programHash}}
    spec:
      serviceAccountName: yurtctl-readiness-keeper
      {{#if imagePullSecret}}
      imagePullSecrets:
        - name: {{quote imagePullSecret}}
      {{/if}}
      nodeSelector:
        kubernetes.io/os: linux
        {{#if hasCloudNodes}}
        openyurt.io/is-edge-worker: 'false'
        {{/if}}
      tolerations:
        - { key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule }
        - { key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule }
        {{#each tolerations}}
        - {{quote this}}
        {{/each}}
      affinity:
        {{#if trustedNodes}}
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution: {{quote trustedNodes}}
        {{/if}}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: { app.kubernetes.io/name: yurtctl-readiness-keeper }
      containers:
        - name: webhook
          image: {{quote images.nodejs}}
          imagePullPolicy: IfNotPresent
          command: [node, /program/main.mjs]
          args:
            # The default, 0.0.0.0, would not do in an IPv6 cluster.
            - '--bind-address=$(POD_IP)'
            - --tls-cert-file=/tls/tls.crt
            - --tls-private-key-file=/tls/tls.key
          env:
            - name: POD_IP
              valueFrom: { fieldRef: { fieldPath: status.podIP } }
          readinessProbe:
            httpGet: { scheme: HTTPS, path: /healthz, port: 2730 }
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { scheme: HTTPS, path: /healthz, port: 2730 }
            timeoutSeconds: 5
            failureThreshold: 6
          # It idles, but is called just when the control plane is busy, and a late answer counts as none.
          resources:
            requests: { cpu: 100m, memory: 48Mi }
            limits: { memory: 256Mi }
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            runAsGroup: 65534
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: program, mountPath: /program, readOnly: true }
            - { name: tls, mountPath: /tls, readOnly: true }
      volumes:
        - { name: program, configMap: { name: yurtctl-readiness-keeper } }
        - { name: tls, secret: { secretName: yurtctl-readiness-keeper } }
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: { name: yurtctl-readiness-keeper }
webhooks:
  - name: readiness-keeper.yurtctl.openyurt.io
    admissionReviewVersions: [v1, v1beta1]
    sideEffects: None
    # With the keeper down, plain Kubernetes applies: an offline node's pods leave their Services.
    failurePolicy: Ignore
    # Its own pods must turn ready while nothing answers here, and no Service leads to a servant.
    objectSelector:
      matchExpressions:
        - { key: app.kubernetes.io/name, operator: NotIn, values: [yurtctl-readiness-keeper, yurtctl-servant] }
    {{#if hasMatchConditions}}
    timeoutSeconds: 5
    matchConditions:
      - name: by-the-node-controller
        expression: request.userInfo.username in ['system:serviceaccount:kube-system:node-controller', 'system:kube-controller-manager']
    {{else}}
    # Every kubelet's reports wait for it here.
    timeoutSeconds: 3
    {{/if}}
    clientConfig:
      caBundle: {{quote certificate.trusted}}
      service: { namespace: kube-system, name: yurtctl-readiness-keeper, path: /webhooks/keep-readiness }
    rules:
      - { apiGroups: [''], apiVersions: [v1], resources: [pods/status], operations: [UPDATE] }
