# Each Service's name becomes the `job` label that the dashboards and alerts select.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: ticktree
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: ticktree}
  endpoints:
    - port: metrics
      scheme: https
      interval: 15s
      authorization:
        credentials: {name: ticktree-scrape, key: prometheus.token}
      tlsConfig:
        # Pods are scraped by IP address, and both services share one certificate.
        serverName: ticktree-predictor
        ca:
          secret: {name: ticktree-scrape, key: ca.crt}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: prometheus
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: ticktree}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: {app.kubernetes.io/name: prometheus}
      ports:
        - port: metrics
