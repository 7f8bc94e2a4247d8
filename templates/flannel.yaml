apiVersion: v1
kind: Namespace
metadata:
  name: kube-flannel
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: flannel, namespace: kube-flannel }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: flannel }
rules:
  # Each node's subnet and tunnel address are kept on its Node.
  - { apiGroups: [''], resources: [nodes], verbs: [get, list, watch] }
  - { apiGroups: [''], resources: [nodes/status], verbs: [patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: flannel }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: flannel }
subjects:
  - { kind: ServiceAccount, namespace: kube-flannel, name: flannel }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: kube-flannel-cfg, namespace: kube-flannel }
data:
  net-conf.json: {{quote network}}
  cni-conf.json: >
    {"name": "cbr0", "cniVersion": "0.3.1", "plugins": [
    {"type": "flannel", "delegate": {"isDefaultGateway": true, "hairpinMode": true} },
    {"type": "portmap", "capabilities": {"portMappings": true} } ] }
---
apiVersion: apps/v1
kind: DaemonSet
metadata: { name: kube-flannel-ds, namespace: kube-flannel }
spec:
  selector:
    matchLabels: { app: flannel }
  template:
    metadata:
      labels: { app: flannel }
    spec:
      serviceAccountName: flannel
      priorityClassName: system-node-critical
      hostNetwork: true
      nodeSelector: { kubernetes.io/os: linux }
      # A node is tainted until it has a network, so the network cannot wait for any taint to go.
      tolerations:
        - { operator: Exists, effect: NoSchedule }
      initContainers:
        - name: plugin
          image: {{quote pluginImage}}
          command: [cp, -f, /flannel, /host/bin/flannel]
          volumeMounts:
            - { name: cni-bin, mountPath: /host/bin }
        - name: configuration
          image: {{quote image}}
          command: [/opt/bin/install-conf, /etc/kube-flannel/cni-conf.json, /host/net.d/10-flannel.conflist]
          volumeMounts:
            - { name: config, mountPath: /etc/kube-flannel }
            - { name: cni-conf, mountPath: /host/net.d }
      containers:
        - name: kube-flannel
          image: {{quote image}}
          # The hub knows flannel by this program's name, and caches what it reads.
          command: [/opt/bin/flanneld, --kube-subnet-mgr, --ip-masq, --iface=$(NODE_IP)]
          env:
            - name: NODE_NAME
              valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
            - name: NODE_IP
              valueFrom: { fieldRef: { fieldPath: status.hostIP } }
            # At its start flannel queues one event for each node.
            - { name: EVENT_QUEUE_DEPTH, value: '10000' }
          resources:
            requests: { cpu: 50m, memory: 64Mi }
          securityContext:
            capabilities: { add: [NET_ADMIN, NET_RAW] }
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - { name: config, mountPath: /etc/kube-flannel }
            - { name: subnet, mountPath: /run/flannel }
            - { name: iptables-lock, mountPath: /run/xtables.lock }
      volumes:
        - { name: config, configMap: { name: kube-flannel-cfg } }
        - { name: cni-bin, hostPath: { path: /opt/cni/bin, type: DirectoryOrCreate } }
        - { name: cni-conf, hostPath: { path: /etc/cni/net.d, type: DirectoryOrCreate } }
        - { name: subnet, hostPath: { path: /run/flannel, type: DirectoryOrCreate } }
        - { name: iptables-lock, hostPath: { path: /run/xtables.lock, type: FileOrCreate } }
