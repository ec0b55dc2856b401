# Bind this to whatever scrapes the manager.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: quorate-system-metrics-reader
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
