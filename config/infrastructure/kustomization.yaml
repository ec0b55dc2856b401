# The same objects as `clusterctl init --infrastructure quorate` makes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - access.yaml
  - crds.yaml
  - deployment.yaml
labels:
  - pairs:
      cluster.x-k8s.io/provider: infrastructure-quorate
      clusterctl.cluster.x-k8s.io: ""
