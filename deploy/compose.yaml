# docker compose -f deploy/compose.yaml up --build
# Every port is published on this machine's loopback only. Set CAPSSERVE_API_KEY before you publish one more widely.
name: capsserve

services:
  capsserve:
    image: capsserve:0.2.0
    build:
      context: ..
      target: cpu
    environment:
      - CAPSSERVE_API_KEY
      - CAPSSERVE_MODEL
      - CAPSSERVE_WORKERS
    ports:
      - 127.0.0.1:3000:3000
      - 127.0.0.1:8001:8001
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 40s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    configs:
      - source: prometheus
        target: /etc/prometheus/prometheus.yml
    volumes:
      - ./prometheus/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - metrics:/prometheus
    ports:
      - 127.0.0.1:9090:9090
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.4.3
    environment:
      # Anyone who reaches the port may look, and there is no account with a default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/capsserve.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    volumes:
      - ./grafana/dashboard.json:/etc/grafana/dashboards/capsserve.json:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/capsserve.yaml:ro
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/capsserve.yaml:ro
    ports:
      - 127.0.0.1:3001:3000
    depends_on: [prometheus]
    restart: unless-stopped

configs:
  # Written here, not in a file of its own, so that it gets the same API key as the service.
  prometheus:
    content: |
      global:
        scrape_interval: 15s
        evaluation_interval: 15s
      rule_files: [alerts.yaml]
      scrape_configs:
        - job_name: capsserve
          authorization:
            credentials: |-
              ${CAPSSERVE_API_KEY:-none}
          static_configs:
            - targets: ["capsserve:3000"]

volumes:
  metrics:
