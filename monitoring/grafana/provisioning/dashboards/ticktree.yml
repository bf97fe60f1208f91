apiVersion: 1
providers:
  - name: Ticktree
    folder: Ticktree
    type: file
    options: {path: /etc/grafana/dashboards}
