apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: yurt-tunnel-agent
  namespace: kube-system
  labels:
    app.kubernetes.io/name: yurt-tunnel-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: yurt-tunnel-agent
  # Convert replaces each pod in its node's maintenance window.
  updateStrategy: { type: OnDelete }
  template:
    metadata:
      labels:
        app.kubernetes.io/name: yurt-tunnel-agent
    spec:
      serviceAccountName: yurt-tunnel-agent
      hostNetwork: true
      {{#if imagePullSecret}}
      imagePullSecrets:
        - name: {{quote imagePullSecret}}
      {{/if}}
      nodeSelector:
        openyurt.io/is-edge-worker: 'true'
      tolerations:
        - operator: Exists
      containers:
        - name: yurt-tunnel-agent
          image: {{quote images.yurt-tunnel-agent}}
          imagePullPolicy: IfNotPresent
          command: [yurt-tunnel-agent]
          args:
            - --v=2
            - --node-name=$(NODE_NAME)
            - --node-ip=$(NODE_IP)
            # With this flag the agent uses its ServiceAccount, and needs none of the kubelet's files.
            - --apiserver-addr=$(KUBERNETES_SERVICE_HOST):$(KUBERNETES_SERVICE_PORT)
            - --cert-dir=/certs
            {{#if tunnelAgentArg}}
            - {{quoteForKubelet tunnelAgentArg}}
            {{/if}}
          env:
            - name: NODE_NAME
              valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
            - name: NODE_IP
              valueFrom: { fieldRef: { fieldPath: status.hostIP } }
            - name: POD_IP
              valueFrom: { fieldRef: { fieldPath: status.podIP } }
          # The agent opens this port once it has its certificate.
          readinessProbe:
            tcpSocket: { host: 127.0.0.1, port: 10266 }
            periodSeconds: 2
          resources:
            requests: { cpu: 10m, memory: 32Mi }
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            {{#if hasSeccompField}}
            seccompProfile: { type: RuntimeDefault }
            {{/if}}
          volumeMounts:
            - { name: certs, mountPath: /certs }
      volumes:
        - { name: certs, emptyDir: {} }
