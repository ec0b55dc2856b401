apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: quorate
spec:
  selector:
    matchLabels:
      cluster.x-k8s.io/provider: control-plane-quorate
  endpoints:
    - port: https
      scheme: https
      # `namespace` is the cluster's, not the manager's.
      honorLabels: true
      authorization:
        credentials:
          name: quorate-scraper
          key: token
      tlsConfig:
        # The manager makes its own certificate.
        insecureSkipVerify: true
---
# The token goes to a server that is not verified, so it is good for /metrics and nothing else.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: quorate-scraper
---
apiVersion: v1
kind: Secret
metadata:
  name: quorate-scraper
  annotations:
    kubernetes.io/service-account.name: quorate-scraper
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: quorate-scraper
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: quorate-system-metrics-reader
subjects:
  - kind: ServiceAccount
    name: quorate-scraper
    namespace: quorate-system
