# A Karmada control plane as pods. It works in any namespace, and needs no infrastructure provider.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: demo
spec:
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: QuorateHostedControlPlane
    name: demo
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta1
kind: QuorateHostedControlPlane
metadata:
  name: demo
spec:
  version: v1.34.3
  replicas: 2
  expose:
    type: LoadBalancer
  karmada:
    version: v1.18.2
