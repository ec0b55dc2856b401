apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: quorate-manager
  namespace: quorate-system
spec:
  maxUnavailable: 1
  # A manager that cannot start must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      cluster.x-k8s.io/provider: control-plane-quorate
