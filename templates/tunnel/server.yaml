apiVersion: v1
kind: ConfigMap
metadata:
  name: yurt-tunnel-server-cfg
  namespace: kube-system
---
# The server and the agents look this Service up by its name, its label and the port name "tcp".
apiVersion: v1
kind: Service
metadata:
  name: x-tunnel-server-svc
  namespace: kube-system
  labels:
    name: yurt-tunnel-server
spec:
  type: NodePort
  selector:
    app.kubernetes.io/name: yurt-tunnel-server
  ports:
    # Before 1.20, server-side apply fails on a port that leaves out its protocol.
    - { name: tcp, port: 10262, protocol: TCP }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: yurt-tunnel-server
  namespace: kube-system
  labels:
    app.kubernetes.io/name: yurt-tunnel-server
spec:
  replicas: 1
  # An old and a new pod cannot share the host's ports.
  strategy: { type: Recreate }
  selector:
    matchLabels:
      app.kubernetes.io/name: yurt-tunnel-server
  template:
    metadata:
      labels:
        app.kubernetes.io/name: yurt-tunnel-server
    spec:
      serviceAccountName: yurt-tunnel-server
      hostNetwork: true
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
        nodeAffinity:
          {{#if trustedNodes}}
          requiredDuringSchedulingIgnoredDuringExecution: {{quote trustedNodes}}
          {{/if}}
          # The server redirects kubelet traffic with iptables on its own host, so it helps only an API server there.
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                  - { key: {{quote controlPlaneLabel}}, operator: Exists }
      containers:
        - name: yurt-tunnel-server
          image: {{quote images.yurt-tunnel-server}}
          imagePullPolicy: IfNotPresent
          command: [yurt-tunnel-server]
          args:
            - --v=2
            - --bind-address=$(NODE_IP)
            - --server-count=1
            - --cert-dir=/certs
            - --enable-dns-controller=false
            {{#if tunnelServerArg}}
            - {{quoteForKubelet tunnelServerArg}}
            {{/if}}
          env:
            - name: NODE_IP
              valueFrom: { fieldRef: { fieldPath: status.hostIP } }
          {{#if confineNodes}}
          # Port 10263 asks for no credentials, and passes each request on with the right to exec. Only the API server
          # on this host has any business there.
          lifecycle:
            postStart:
              exec:
                command:
                  - sh
                  - -c
                  - |
                    case $NODE_IP in *:*) tables=ip6tables ;; *) tables=iptables ;; esac
                    rule="INPUT ! -i lo -p tcp --dport 10263 -j DROP"
                    $tables -w -C $rule 2>/dev/null || $tables -w -I $rule
            preStop:
              exec:
                command:
                  - sh
                  - -c
                  - |
                    case $NODE_IP in *:*) tables=ip6tables ;; *) tables=iptables ;; esac
                    $tables -w -D INPUT ! -i lo -p tcp --dport 10263 -j DROP
          {{/if}}
          readinessProbe:
            tcpSocket: { port: 10262 }
            periodSeconds: 2
          resources:
            requests: { cpu: 50m, memory: 64Mi }
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL], add: [NET_ADMIN, NET_RAW] }
            {{#if hasSeccompField}}
            seccompProfile: { type: RuntimeDefault }
            {{/if}}
          volumeMounts:
            - { name: certs, mountPath: /certs }
      volumes:
        - { name: certs, emptyDir: {} }
