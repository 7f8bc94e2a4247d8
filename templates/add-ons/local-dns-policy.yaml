# The policies that select CoreDNS's pods do not select the local DNS pods, so this one repeats their rules.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: yurtctl-local-dns
  namespace: kube-system
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: yurtctl-local-dns
  policyTypes: [Ingress, Egress]
  ingress: {{quote policy.ingress}}
  egress: {{quote policy.egress}}
