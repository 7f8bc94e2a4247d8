# The kubelet fetches an image in order to run it. Each container ends at once, and none touches the host.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{quote name}}
  namespace: kube-system
  labels:
    app.kubernetes.io/name: yurtctl-servant
    yurtctl.openyurt.io/action: {{quote action}}
  annotations:
    yurtctl.openyurt.io/task: {{quote taskHash}}
  ownerReferences:
    - { apiVersion: v1, kind: ConfigMap, name: {{quote inspection.name}}, uid: {{quote inspection.uid}} }
spec:
  backoffLimit: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: yurtctl-servant
        yurtctl.openyurt.io/action: {{quote action}}
    spec:
      nodeName: {{quote node}}
      restartPolicy: Never
      # So that it needs no pod address.
      hostNetwork: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      tolerations:
        - operator: Exists
      imagePullSecrets: {{quote pull.secrets}}
      initContainers: {{quote initContainers}}
      containers:
        - name: servant
          image: {{quote image}}
          imagePullPolicy: IfNotPresent
          command: [/bin/sh, -c, ':']
          resources: {{quote resources}}
