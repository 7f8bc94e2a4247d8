# Pre-pulls images, by having the kubelet run them. Each container exits at once, and none touches the host.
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
      # With the host's network, the pod needs no IP address from the CNI.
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
