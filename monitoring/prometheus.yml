# Prometheus under Docker Compose. On Kubernetes, service-monitor.yaml does the same.
global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: ticktree-predictor
    scheme: https
    tls_config: {ca_file: /run/secrets/ca.crt}
    authorization: {credentials_file: /run/secrets/prometheus.token}
    static_configs:
      - targets: ["predictor:9051"]
  - job_name: ticktree-evaluator
    scheme: https
    tls_config: {ca_file: /run/secrets/ca.crt}
    authorization: {credentials_file: /run/secrets/prometheus.token}
    static_configs:
      - targets: ["evaluator:9052"]
