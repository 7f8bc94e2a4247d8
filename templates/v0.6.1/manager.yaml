apiVersion: apps/v1
kind: Deployment
metadata:
  name: yurt-controller-manager
  namespace: kube-system
  labels:
    app.kubernetes.io/name: yurt-controller-manager
spec:
  replicas: {{quote managerReplicas}}
  selector:
    matchLabels:
      app.kubernetes.io/name: yurt-controller-manager
  template:
    metadata:
      labels:
        app.kubernetes.io/name: yurt-controller-manager
    spec:
      serviceAccountName: yurt-controller-manager
      # While the manager is down, nothing in the cluster notices a failed node.
      priorityClassName: system-cluster-critical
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
        # Only the manager removes these taints, so they must not keep it from starting.
        - { key: node.kubernetes.io/not-ready, operator: Exists }
        - { key: node.kubernetes.io/unreachable, operator: Exists }
        - { key: node.kubernetes.io/memory-pressure, operator: Exists }
        - { key: node.kubernetes.io/disk-pressure, operator: Exists }
        - { key: node.kubernetes.io/pid-pressure, operator: Exists }
        - { key: node.kubernetes.io/network-unavailable, operator: Exists }
        - { key: node.kubernetes.io/unschedulable, operator: Exists }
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
                  matchLabels:
                    app.kubernetes.io/name: yurt-controller-manager
      containers:
        - name: yurt-controller-manager
          image: {{quote images.yurt-controller-manager}}
          imagePullPolicy: IfNotPresent
          command: [/usr/local/bin/yurt-controller-manager]
          args:
            - --v=2
            - --profiling=false
            {{#if confineNodes}}
            - --controllers=nodelifecycle
            {{/if}}
          ports:
            - { name: health, containerPort: 10266, protocol: TCP }
          livenessProbe:
            httpGet: { path: /healthz, port: health }
            initialDelaySeconds: 30
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /healthz, port: health }
            periodSeconds: 2
            timeoutSeconds: 5
          # No memory limit: the manager caches every Node and Pod, so its size follows the cluster's.
          resources:
            requests: { cpu: 100m, memory: 128Mi }
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
