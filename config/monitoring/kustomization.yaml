# For the Prometheus operator, and a Grafana whose sidecar loads dashboards from ConfigMaps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: quorate-system
resources:
  - service-monitor.yaml
  - alerts.yaml
configMapGenerator:
  - name: quorate-dashboard
    files: [dashboard.json]
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
