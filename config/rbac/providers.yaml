# An infrastructure provider outside the API group infrastructure.cluster.x-k8s.io labels a role for
# KubeadmControlPlane's manager. Quorate needs the same rights, but not those of KubeadmControlPlane's own role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: quorate-system-providers
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        kubeadm.controlplane.cluster.x-k8s.io/aggregate-to-manager: "true"
      matchExpressions:
        - key: cluster.x-k8s.io/provider
          operator: NotIn
          values: [control-plane-kubeadm]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: quorate-system-providers
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: quorate-system-providers
subjects:
  - kind: ServiceAccount
    name: quorate-manager
    namespace: quorate-system
