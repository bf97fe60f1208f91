# For clusters that run the Prometheus Operator, and Grafana with its dashboard sidecar.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - service-monitor.yaml
  - prometheus-rule.yaml
configMapGenerator:
  - name: ticktree-dashboards
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"}
    files:
      - ticktree-overview.json=grafana/dashboards/overview.json
      - ticktree-service.json=grafana/dashboards/service.json
      - ticktree-models.json=grafana/dashboards/models.json
      - ticktree-strategies.json=grafana/dashboards/strategies.json
