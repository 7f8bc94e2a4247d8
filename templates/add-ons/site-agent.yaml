# Each site agent reads this, to refuse other sites' calls to the pods of a site-only Service.
apiVersion: v1
kind: ConfigMap
metadata: { name: yurtctl-site, namespace: {{quote hubNamespace}} }
data:
  format: '1'
  podRanges: {{quote podRanges}}
  cloudRanges: {{quote cloudRanges}}
