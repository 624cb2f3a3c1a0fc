apiVersion: 1
providers:
  - name: radiofix
    type: file
    options: {path: /etc/grafana/dashboards}
