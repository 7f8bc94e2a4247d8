apiVersion: apps/v1
kind: Deployment
metadata:
  name: yurt-manager
  namespace: kube-system
  labels:
    app.kubernetes.io/name: yurt-manager
spec:
  replicas: {{quote managerReplicas}}
  selector:
    matchLabels:
      app.kubernetes.io/name: yurt-manager
  template:
    metadata:
      labels:
        app.kubernetes.io/name: yurt-manager
    spec:
      serviceAccountName: yurt-manager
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
                  matchLabels:
                    app.kubernetes.io/name: yurt-manager
      containers:
        - name: yurt-manager
          image: {{quote images.yurt-manager}}
          imagePullPolicy: IfNotPresent
          command: [/usr/local/bin/yurt-manager]
          args:
            - --v=2
            - --metrics-addr=:10271
            - --health-probe-addr=:10272
            - --webhook-port=10273
            - --working-namespace=kube-system
            - --leader-elect-resource-name=cloud-yurt-manager
            # The conversion controller would start Jobs of its own, and the node webhook would refuse our labels.
            - --controllers={{#unless confineNodes}}csrapprover,{{/unless}}podbinding,nodepool{{#if appManager}},yurtappset,daemonpodupdater,imagepreheat{{/if}}
            # The endpoints and endpointslice webhooks would keep a pod in its Services even when it is not ready.
            - --disable-independent-webhooks=node,pod,endpoints,endpointslice
          ports:
            - { name: metrics, containerPort: 10271 }
            - { name: health, containerPort: 10272 }
            - { name: webhook, containerPort: 10273 }
          startupProbe:
            httpGet: { path: /healthz, port: health }
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /healthz, port: health }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: health }
            periodSeconds: 2
            timeoutSeconds: 5
          # No memory limit: the manager caches every Node and Pod, so its size follows the cluster's.
          resources:
            requests: { cpu: 100m, memory: 256Mi }
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
