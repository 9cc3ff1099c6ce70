apiVersion: 1
providers:
  - name: polaract
    options: {path: /etc/grafana/provisioning/dashboards}
