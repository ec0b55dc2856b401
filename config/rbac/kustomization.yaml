apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - service-account.yaml
  - role.yaml
  - providers.yaml
  - leader-election.yaml
  - metrics-reader.yaml
  - kubeadm-bootstrap.yaml
