apiVersion: 1
providers:
  - name: capsserve
    type: file
    options:
      path: /etc/grafana/dashboards
