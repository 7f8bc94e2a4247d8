# Named after its content, so a Job in flight keeps the script that it started with.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{quote name}}
  namespace: kube-system
  labels:
    app.kubernetes.io/name: yurtctl-servant
immutable: true
data: {{quote files}}
