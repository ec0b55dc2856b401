apiVersion: v1
kind: Namespace
metadata:
  name: quorate-pool-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: quorate-pool-manager
  namespace: quorate-pool-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: quorate-pool-system-manager
rules:
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [poolhosts, poolmachines]
    verbs: [get, list, watch, patch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [poolclusters, poolautoscalers, poolmachinetemplates]
    verbs: [get, list, watch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [poolhosts/status, poolmachines/status, poolclusters/status, poolautoscalers/status]
    verbs: [patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [get, list, watch]
  # The autoscaler marks the Machine that is to go, and sets the replicas.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines]
    verbs: [get, list, watch, patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments]
    verbs: [get, patch]
  # Logins, bootstrap data and kubeconfigs. A login gets labels and a finalizer.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # To check who asks for /metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: quorate-pool-system-manager
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: quorate-pool-system-manager
subjects:
  - kind: ServiceAccount
    name: quorate-pool-manager
    namespace: quorate-pool-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: quorate-pool-leader-election
  namespace: quorate-pool-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [quorate-pool-manager]
    verbs: [get, list, watch, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: quorate-pool-leader-election
  namespace: quorate-pool-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: quorate-pool-leader-election
subjects:
  - kind: ServiceAccount
    name: quorate-pool-manager
    namespace: quorate-pool-system
