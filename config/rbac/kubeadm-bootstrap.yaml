# From v1.14, Cluster API's kubeadm bootstrap provider reads the control plane's version for every worker. Its own role
# covers only KubeadmControlPlane and aggregates no others, so this one is bound to it directly.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: quorate-system-kubeadm-bootstrap
rules:
  - apiGroups: [controlplane.cluster.x-k8s.io]
    resources: [quoratecontrolplanes, quoratehostedcontrolplanes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: quorate-system-kubeadm-bootstrap
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: quorate-system-kubeadm-bootstrap
subjects:
  # Not as a ServiceAccount, which clusterctl would move to Quorate's namespace.
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: system:serviceaccount:capi-kubeadm-bootstrap-system:capi-kubeadm-bootstrap-manager
