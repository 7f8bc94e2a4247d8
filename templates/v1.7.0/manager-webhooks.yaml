# The manager fills in this Secret and every caBundle, but cannot create the objects. Neither field appears here,
# so applying these again blanks nothing.
apiVersion: v1
kind: Secret
metadata:
  name: yurt-manager-webhook-certs
  namespace: kube-system
---
apiVersion: v1
kind: Service
metadata:
  name: yurt-manager-webhook-service
  namespace: kube-system
spec:
  selector:
    app.kubernetes.io/name: yurt-manager
  ports:
    - { name: https, port: 443, targetPort: 10273 }
---
# No hook fails closed: a manager that is down must not block the cluster, and the CRD has the pools' defaults.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: yurt-manager-mutating-webhook-configuration
webhooks:
  # The manager's endpoint webhooks are left out: they keep a pod in its Services even when its probe fails.
  - name: nodepools.mutate.openyurt.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service:
        namespace: kube-system
        name: yurt-manager-webhook-service
        path: /mutate-apps-openyurt-io-v1beta2-nodepool
    rules:
      - { apiGroups: [apps.openyurt.io], apiVersions: [v1beta2], resources: [nodepools], operations: [CREATE] }
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: yurt-manager-validating-webhook-configuration
webhooks:
  - name: nodepools.validate.openyurt.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service:
        namespace: kube-system
        name: yurt-manager-webhook-service
        path: /validate-apps-openyurt-io-v1beta2-nodepool
    rules:
      - { apiGroups: [apps.openyurt.io], apiVersions: [v1beta2], resources: [nodepools], operations: [CREATE, UPDATE, DELETE] }
  {{#if appManager}}
  - name: yurtappsets.validate.openyurt.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service:
        namespace: kube-system
        name: yurt-manager-webhook-service
        path: /validate-apps-openyurt-io-v1beta1-yurtappset
    rules:
      - { apiGroups: [apps.openyurt.io], apiVersions: [v1beta1], resources: [yurtappsets], operations: [CREATE, UPDATE] }
  {{/if}}
