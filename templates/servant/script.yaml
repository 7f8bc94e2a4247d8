# The servant's scripts. The name has their digest, so a running Job keeps the scripts that it started with.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{quote name}}
  namespace: kube-system
  labels:
    app.kubernetes.io/name: yurtctl-servant
immutable: true
data: {{quote files}}
