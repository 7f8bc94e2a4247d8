# Only with --enable-app-manager. The controllers read from the manager's cache, so their own accounts only write.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: yurt-manager-workloads
rules:
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets, controllerrevisions]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [apps.openyurt.io]
    resources: [yurtappsets]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: yurt-manager-workloads
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: yurt-manager-workloads }
subjects:
  - { kind: ServiceAccount, name: yurt-manager, namespace: kube-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: yurt-manager-workloads
  namespace: kube-system
rules:
  - apiGroups: ['']
    resources: [serviceaccounts]
    resourceNames:
      - yurt-manager-yurt-app-set-controller
      - yurt-manager-daemon-pod-updater-controller
      - yurt-manager-image-preheat-controller
    verbs: [get]
  - apiGroups: ['']
    resources: [serviceaccounts/token]
    resourceNames:
      - yurt-manager-yurt-app-set-controller
      - yurt-manager-daemon-pod-updater-controller
      - yurt-manager-image-preheat-controller
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: yurt-manager-workloads
  namespace: kube-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: yurt-manager-workloads }
subjects:
  - { kind: ServiceAccount, name: yurt-manager, namespace: kube-system }
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: yurt-manager-yurt-app-set-controller
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: yurt-manager-yurt-app-set-controller
rules:
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [create, update, patch, delete]
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [create, update, patch, delete]
  - apiGroups: [apps.openyurt.io]
    resources: [yurtappsets/status, yurtappsets/finalizers]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: yurt-manager-yurt-app-set-controller
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: yurt-manager-yurt-app-set-controller }
subjects:
  - { kind: ServiceAccount, name: yurt-manager-yurt-app-set-controller, namespace: kube-system }
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: yurt-manager-daemon-pod-updater-controller
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: yurt-manager-daemon-pod-updater-controller
rules:
  - apiGroups: ['']
    resources: [pods]
    verbs: [delete]
  - apiGroups: ['']
    resources: [pods/status]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: yurt-manager-daemon-pod-updater-controller
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: yurt-manager-daemon-pod-updater-controller }
subjects:
  - { kind: ServiceAccount, name: yurt-manager-daemon-pod-updater-controller, namespace: kube-system }
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: yurt-manager-image-preheat-controller
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: yurt-manager-image-preheat-controller
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create]
  - apiGroups: ['']
    resources: [pods/status, pods/finalizers]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: yurt-manager-image-preheat-controller
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: yurt-manager-image-preheat-controller }
subjects:
  - { kind: ServiceAccount, name: yurt-manager-image-preheat-controller, namespace: kube-system }
