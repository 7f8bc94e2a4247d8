# If kube-system denies traffic by default, its exception for CoreDNS does not cover the local DNS pods.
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
  ingress:
    - {}
  egress:
    - {}
