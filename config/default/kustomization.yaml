# The same objects as `clusterctl init` makes. config/release.sh takes them from the same three folders.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../crd
  - ../rbac
  - ../manager
labels:
  - pairs:
      cluster.x-k8s.io/provider: control-plane-quorate
      clusterctl.cluster.x-k8s.io: ""
