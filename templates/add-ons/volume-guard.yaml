# The volume guard never calls the API, so its account has no role, and its pods get no token.
apiVersion: v1
kind: ServiceAccount
metadata: { name: yurtctl-volume-guard, namespace: kube-system }
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
metadata: { name: yurtctl-volume-guard, namespace: kube-system }
data:
  main.mjs: {{quote program}}
---
apiVersion: v1
kind: Secret
metadata: { name: yurtctl-volume-guard, namespace: kube-system }
type: kubernetes.io/tls
data:
  tls.crt: {{quote certificate.cert}}
  tls.key: {{quote certificate.key}}
  ca.crt: {{quote certificate.trusted}}
---
apiVersion: v1
kind: Service
metadata: { name: yurtctl-volume-guard, namespace: kube-system }
spec:
  selector: { app.kubernetes.io/name: yurtctl-volume-guard }
  ports:
    - { name: https, port: 443, targetPort: 2730, protocol: TCP }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: yurtctl-volume-guard, namespace: kube-system }
spec:
  replicas: {{quote managerReplicas}}
  selector:
    matchLabels: { app.kubernetes.io/name: yurtctl-volume-guard }
  template:
    metadata:
      labels: { app.kubernetes.io/name: yurtctl-volume-guard }
      annotations:
        yurtctl.openyurt.io/program: {{quote programHash}}
    spec:
      serviceAccountName: yurtctl-volume-guard
      {{> cloud-placement}}
      containers:
        - name: webhook
          {{> program-container}}
          args:
            # The default, 0.0.0.0, would not do in an IPv6 cluster.
            - '--bind-address=$(POD_IP)'
            - --tls-cert-file=/tls/tls.crt
            - --tls-private-key-file=/tls/tls.key
            - {{quoteForKubelet driversArg}}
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
          volumeMounts:
            - { name: program, mountPath: /program, readOnly: true }
            - { name: tls, mountPath: /tls, readOnly: true }
      volumes:
        - { name: program, configMap: { name: yurtctl-volume-guard } }
        - { name: tls, secret: { secretName: yurtctl-volume-guard } }
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: { name: yurtctl-volume-guard }
webhooks:
  - name: volume-guard.yurtctl.openyurt.io
    admissionReviewVersions: [v1, v1beta1]
    sideEffects: None
    # A guard that is down must not stop storage. `yurtctl check` lists the volumes that slipped past.
    failurePolicy: Ignore
    timeoutSeconds: 5
    # Another webhook may add the zone's node affinity terms after this one has run.
    reinvocationPolicy: IfNeeded
    clientConfig:
      caBundle: {{quote certificate.trusted}}
      service: { namespace: kube-system, name: yurtctl-volume-guard, path: /webhooks/mutate-pv-initializers }
    rules:
      - { apiGroups: [''], apiVersions: [v1], resources: [persistentvolumes], operations: [CREATE, UPDATE] }
