# clusterctl removes a cluster-wide role or binding only if its name starts with the provider's namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: quorate-system-manager
rules:
  - apiGroups: [etcdcluster.cluster.x-k8s.io]
    resources: [etcdadmclusters]
    # The API server asks for delete on an object before it lets us give that object an owner.
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [etcdcluster.cluster.x-k8s.io]
    resources: [etcdadmclusters/status]
    verbs: [patch]
  - apiGroups: [etcdcluster.cluster.x-k8s.io]
    resources: [etcdsnapshots, etcdrestores]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [etcdcluster.cluster.x-k8s.io]
    resources: [etcdsnapshots/status, etcdrestores/status]
    verbs: [patch]
  - apiGroups: [controlplane.cluster.x-k8s.io]
    resources: [quoratecontrolplanes, quoratehostedcontrolplanes]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [controlplane.cluster.x-k8s.io]
    resources: [quoratecontrolplanes/status, quoratehostedcontrolplanes/status]
    verbs: [patch]
  - apiGroups: [bootstrap.cluster.x-k8s.io]
    resources: [etcdadmconfigs]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [bootstrap.cluster.x-k8s.io]
    resources: [etcdadmconfigs/status]
    verbs: [patch]
  # Owner references that block their owner's deletion need these.
  - apiGroups: [etcdcluster.cluster.x-k8s.io]
    resources: [etcdadmclusters/finalizers]
    verbs: [update]
  - apiGroups: [bootstrap.cluster.x-k8s.io]
    resources: [etcdadmconfigs/finalizers]
    verbs: [update]
  - apiGroups: [controlplane.cluster.x-k8s.io]
    resources: [quoratecontrolplanes/finalizers, quoratehostedcontrolplanes/finalizers]
    verbs: [update]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [get, list, watch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines/status]
    verbs: [patch]
  # A rotation of the cluster's CA sets rollout.after.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments]
    verbs: [list, patch]
  # An update in place drains Nodes by these.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedrainrules]
    verbs: [list]
  # An encrypted store holds these too, for `quorate recover`.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinehealthchecks]
    verbs: [list]
  - apiGroups: [bootstrap.cluster.x-k8s.io]
    resources: [kubeadmconfigtemplates]
    verbs: [get]
  # A KubeadmControlPlane's etcd endpoints and rollout.after, and the endpoints that each of its Machines was given.
  - apiGroups: [controlplane.cluster.x-k8s.io]
    resources: [kubeadmcontrolplanes]
    verbs: [get, list, watch, patch]
  - apiGroups: [bootstrap.cluster.x-k8s.io]
    resources: [kubeadmconfigs]
    verbs: [get]
  # Any provider's machine templates, and the machines cloned from them.
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: ["*"]
    verbs: [get, list, watch, create, patch, delete]
  # A provider's CRD says which of its versions meets the Cluster API contract.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, patch, delete]
  # What hosted control planes are made of.
  - apiGroups: [""]
    resources: [configmaps, services]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, delete]
  # We cannot delete a volume.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, create, patch]
  # The addresses at which a node port is reached, and those that NetworkPolicies close to tenants.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  - apiGroups: [tenancy.x-k8s.io]
    resources: [clusterversions]
    verbs: [get, list, watch]
  - apiGroups: [tenancy.x-k8s.io]
    resources: [virtualclusters]
    verbs: [get, list, watch, patch]
  - apiGroups: [tenancy.x-k8s.io]
    resources: [virtualclusters/status]
    verbs: [patch]
  # Each VirtualCluster has one.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, create, delete]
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
  name: quorate-system-manager
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: quorate-system-manager
subjects:
  - kind: ServiceAccount
    name: quorate-manager
    namespace: quorate-system
