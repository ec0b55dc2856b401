apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: quorate-leader-election
  namespace: quorate-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [quorate-manager]
    verbs: [get, list, watch, update]
  # RBAC cannot limit create to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: quorate-leader-election
  namespace: quorate-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: quorate-leader-election
subjects:
  - kind: ServiceAccount
    name: quorate-manager
    namespace: quorate-system
