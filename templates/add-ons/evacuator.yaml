apiVersion: v1
kind: ServiceAccount
metadata: { name: yurtctl-evacuator, namespace: kube-system }
---
# This role is only for tainting. The evacuator does all else as its node, which the API server limits to its own pods.
{{#if taintRule}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: yurtctl-evacuator }
rules:
  # RBAC cannot narrow this to one Node and one taint, so the policy below does.
  - { apiGroups: [''], resources: [nodes], verbs: [patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: yurtctl-evacuator }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: yurtctl-evacuator }
subjects:
  - { kind: ServiceAccount, namespace: kube-system, name: yurtctl-evacuator }
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: yurtctl-evacuator }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [''], apiVersions: [v1], resources: [nodes], operations: [UPDATE] }
  matchConditions:
    - name: by-the-evacuator
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:yurtctl-evacuator'
  validations:
    - message: an evacuator may change only its own Node
      expression: request.userInfo.extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [request.name]
    - message: an evacuator may change no label
      expression: object.metadata.?labels == oldObject.metadata.?labels
    - message: an evacuator may change no owner
      expression: object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
    - message: an evacuator may change no other taint
      expression: {{quote taintRule}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: yurtctl-evacuator }
spec: { policyName: yurtctl-evacuator, validationActions: [Deny] }
---
{{/if}}
apiVersion: v1
kind: ConfigMap
metadata: { name: yurtctl-evacuator, namespace: kube-system }
data:
  main.mjs: {{quote program}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: { name: yurtctl-evacuator, namespace: kube-system }
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: yurtctl-evacuator }
  # Convert replaces each pod in its node's maintenance window.
  updateStrategy: { type: OnDelete }
  template:
    metadata:
      labels: { app.kubernetes.io/name: yurtctl-evacuator }
      annotations:
        yurtctl.openyurt.io/program: {{quote programHash}}
    spec:
      serviceAccountName: yurtctl-evacuator
      # The evacuator must run on a full node, and outlast the pods that it evicts.
      priorityClassName: system-node-critical
      {{#if imagePullSecret}}
      imagePullSecrets:
        - name: {{quote imagePullSecret}}
      {{/if}}
      # A termination notice's URL is local to the host, and the pod network may be the first thing to fail.
      hostNetwork: true
      nodeSelector:
        kubernetes.io/os: linux
        openyurt.io/is-edge-worker: 'true'
      # Tolerates every taint, including the evacuator's own, which it must be running to remove.
      tolerations:
        - operator: Exists
      containers:
        - name: evacuator
          {{> program-container}}
          args: {{quoteForKubelet args}}
          env:
            - name: NODE_NAME
              valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
          volumeMounts:
            - { name: program, mountPath: /program, readOnly: true }
            {{#if noticeFolder}}
            - { name: notice, mountPath: /notice, readOnly: true }
            {{/if}}
      volumes:
        - { name: program, configMap: { name: yurtctl-evacuator } }
        {{#if noticeFolder}}
        - name: notice
          hostPath:
            path: {{quote noticeFolder}}
            type: DirectoryOrCreate
        {{/if}}
