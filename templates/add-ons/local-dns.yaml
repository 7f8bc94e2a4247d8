apiVersion: v1
kind: ServiceAccount
metadata:
  name: yurtctl-local-dns
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: yurtctl-local-dns
rules:
  - apiGroups: ['']
    resources: [endpoints, namespaces, services]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  # This account's token is on every edge node, so it may read pods only if the Corefile needs that.
  {{#if readsPods}}
  - apiGroups: ['']
    resources: [pods]
    verbs: [list, watch]
  {{/if}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: yurtctl-local-dns
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: yurtctl-local-dns }
subjects:
  - { kind: ServiceAccount, namespace: kube-system, name: yurtctl-local-dns }
---
# A class of our own that never preempts. With a system class, a full node would kill a user's pod to make room.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: yurtctl-local-dns
value: 1000000000
preemptionPolicy: Never
description: Keeps a node's DNS pod from being evicted before the pods that use it.
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: yurtctl-local-dns
  namespace: kube-system
  labels:
    app.kubernetes.io/name: yurtctl-local-dns
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: yurtctl-local-dns
  # Convert replaces each pod in its node's maintenance window.
  updateStrategy: { type: OnDelete }
  template:
    metadata:
      # The pod lacks CoreDNS's own labels, so no Service sends another node's queries to it.
      labels:
        app.kubernetes.io/name: yurtctl-local-dns
      annotations:
        yurtctl.openyurt.io/route: {{quote route}}
    spec:
      serviceAccountName: yurtctl-local-dns
      priorityClassName: yurtctl-local-dns
      dnsPolicy: Default
      enableServiceLinks: false
      imagePullSecrets: {{quote pod.imagePullSecrets}}
      securityContext: {{quote pod.securityContext}}
      nodeSelector:
        openyurt.io/is-edge-worker: 'true'
      tolerations:
        - operator: Exists
      containers:
        - {{quote container}}
      volumes:
        {{#each pod.volumes}}
        - {{quote this}}
        {{/each}}
        # yurtctl-site.service reads this on the host.
        - name: yurtctl-route
          downwardAPI:
            items:
              - path: route
                fieldRef:
                  fieldPath: metadata.annotations['yurtctl.openyurt.io/route']
